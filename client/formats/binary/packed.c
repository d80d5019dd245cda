#include "client/formats/binary/packed.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

/* Small enough to stay in the cache while one field after another is picked out of it. */
#define BLOCK_SIZE ((size_t)128 << 10)
/* But a file by column takes a system call for each field of a block. */
#define LEAST_ROWS_BY_COLUMN 1024

/* ---- Opening ---- */

void *packed_new(struct table *table, size_t size, const struct hints *hints)
{
    struct packed *packed = table->reader = allocate(1, size);
    packed->encoding = hints->encoding;
    return packed;
}

struct column *packed_add(struct table *table, const char *name, const struct field *field)
{
    struct packed *packed = table->reader;
    packed->fields = grow_array(packed->fields, table->width, sizeof *field);
    struct column *column = table_add_column(table);
    if (column == NULL)
        return NULL;
    struct field *copy = &packed->fields[table->width - 1];
    *copy = *field;
    copy->null_digits = field->null_digits != NULL ? must(strdup(field->null_digits)) : NULL;
    column->name = name != NULL ? table_make_name(name) : NULL;
    column->is_narrow = field_is_narrow(field);
    column->is_whole =
        field_is_integer(field) || (field->kind == FIELD_DIGITS && field->places == 0);
    if (field_is_text(field))
        column->content = CONTENT_TEXT;
    else if (field->kind == FIELD_OPAQUE)
        column->content = CONTENT_OPAQUE;
    return column;
}

bool packed_add_array(struct table *table, const char *name, struct field field, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++, field.offset += field.size) {
        char each[256] = "";
        if (name != NULL)
            snprintf(each, sizeof each, "%.200s[%" PRIu64 "]", name, i);
        if (packed_add(table, name != NULL ? each : NULL, &field) == NULL)
            return false;
    }
    return true;
}

bool packed_read_header(struct table *table, void *bytes, uint64_t size)
{
    size_t read = 0;
    uint64_t skipped = 0;
    bool ok = bytes != NULL ? input_read(&table->input, bytes, size, &read)
                            : input_skip(&table->input, size, &skipped);
    return ok && (read + skipped == size ||
                  COMPLAIN("%s: truncated: it ends within its header", table->input.name));
}

bool packed_wrong_size(const struct table *table, const char *which)
{
    if (table->rows == UNKNOWN)
        return COMPLAIN("%s: truncated: it ends within a row", table->input.name);
    return COMPLAIN("%s: wrong size: it holds %s bytes than its header claims for %" PRIu64
                    " rows, so it is truncated or damaged",
                    table->input.name, which, table->rows);
}

static bool check_tail(const struct table *table, uint64_t size)
{
    const struct packed *packed = table->reader;
    return (size >= packed->least && size <= packed->most) ||
           packed_wrong_size(table, size < packed->least ? "fewer" : "more");
}

static bool check_size(struct table *table)
{
    const struct packed *packed = table->reader;
    uint64_t claimed;
    if (table->rows == UNKNOWN || packed->take != NULL)
        return true;
    if (__builtin_mul_overflow(table->rows, packed->row_size, &claimed) || claimed > INT64_MAX)
        return packed_wrong_size(table, "fewer");
    if (packed->by_column && !input_make_seekable(&table->input))
        return false;
    if (table->input.size == UNKNOWN)
        return true;
    uint64_t held = table->input.size - table->input.taken;
    if (held < claimed)
        return packed_wrong_size(table, "fewer");
    return packed->finish != NULL || check_tail(table, held - claimed);
}

bool packed_begin(struct table *table)
{
    struct packed *packed = table->reader;
    if (table->width == 0 || packed->row_size == 0)
        return COMPLAIN("%s: it has 0 columns; each point must be a row", table->input.name);
    if (packed->row_size >= LONGEST_ROW)
        return COMPLAIN("%s: a row is longer than %zu MiB", table->input.name, LONGEST_ROW >> 20);
    packed->block_rows = MAX(BLOCK_SIZE / packed->row_size, 1);
    if (packed->by_column && packed->row_size <= LONGEST_ROW / LEAST_ROWS_BY_COLUMN)
        packed->block_rows = MAX(packed->block_rows, LEAST_ROWS_BY_COLUMN);
    packed->block = allocate(packed->block_rows, packed->row_size);
    return check_size(table);
}

void packed_close(struct table *table)
{
    struct packed *packed = table->reader;
    for (uint32_t column = 0; column < table->width; column++)
        free(packed->fields[column].null_digits);
    free(packed->fields);
    free(packed->block);
    free(packed->scratch.bytes);
    free(packed);
}

/* ---- Blocks of rows ---- */

bool packed_take(struct table *table, uint8_t *block, size_t rows, size_t *got)
{
    size_t row_size = ((const struct packed *)table->reader)->row_size, size;
    if (!input_read(&table->input, block, rows * row_size, &size))
        return false;
    *got = size / row_size;
    return size % row_size == 0 || packed_wrong_size(table, "fewer");
}

static bool take_strip(struct table *table, uint32_t column, size_t rows)
{
    const struct packed *packed = table->reader;
    if (column == NO_COLUMN)
        return true;
    const struct field *field = &packed->fields[column];
    return input_read_at(&table->input, field->offset * table->rows + packed->taken * field->size,
                         packed->block + field->offset * rows, rows * field->size);
}

static bool take_strips(struct table *table, size_t rows)
{
    bool ok = take_strip(table, table->label_column, rows) &&
              take_strip(table, table->radius_column, rows);
    for (uint32_t j = 0; ok && j < table->coords.count; j++)
        ok = take_strip(table, table->coords.columns[j], rows);
    for (uint32_t i = 0; ok && i < table->kept.count; i++)
        ok = take_strip(table, table->kept.columns[i], rows);
    return ok;
}

static bool take_block(struct table *table, uint8_t *block, size_t rows, size_t *got)
{
    const struct packed *packed = table->reader;
    *got = rows;
    if (packed->by_column)
        return take_strips(table, rows);
    return (packed->take != NULL ? packed->take : packed_take)(table, block, rows, got) &&
           (*got == rows || table->rows == UNKNOWN || packed_wrong_size(table, "fewer"));
}

/* ---- Reading ---- */

/* Whether the file's rows are the very bytes that are wanted. */
static bool is_as_wanted(const struct table *table, const struct table_rows *to)
{
    const struct packed *packed = table->reader;
    bool same = !packed->by_column && !table->is_scaled &&
                packed->row_size == table_row_size(table) && to->labels == NULL &&
                to->radii == NULL && to->kept == NULL && to->texts == NULL;
    for (uint32_t j = 0; same && j < table->coords.count; j++) {
        const struct field *field = &packed->fields[table->coords.columns[j]];
        same = field->kind == (table->type == KNND_I64 ? FIELD_SIGNED : FIELD_FLOAT) &&
               !field->has_null && field->size == real_size(table->type) &&
               field->offset == j * field->size && !field->big_endian && !field->is_scaled;
    }
    return same;
}

/* A pipe's size, and a checksum, show only at the end. */
static bool conclude(struct table *table)
{
    struct packed *packed = table->reader;
    struct input *input = &table->input;
    packed->ended = true;
    if (packed->by_column)
        return true;
    if (packed->finish != NULL && !packed->finish(table))
        return false;
    uint64_t tail = input->size - input->taken;
    return (input->size != UNKNOWN ||
            input_skip(input, MIN(packed->most, UNKNOWN - 1) + 1, &tail)) &&
           check_tail(table, tail);
}

bool packed_read(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows)
{
    struct packed *packed = table->reader;
    bool direct = is_as_wanted(table, to);
    while (*rows < capacity && !packed->ended) {
        const struct table_rows part = {
            .points = (char *)to->points + *rows * table_row_size(table),
            .labels = to->labels != NULL ? to->labels + *rows : NULL,
            .radii = to->radii != NULL ? to->radii + *rows : NULL,
            .kept = to->kept,
            .texts = to->texts,
        };
        size_t wanted = MIN(capacity - *rows, table->rows - packed->taken), got;
        wanted = direct ? wanted : MIN(wanted, packed->block_rows);
        if (!take_block(table, direct ? part.points : packed->block, wanted, &got) ||
            !(direct || packed_convert(table, &part, got)))
            return false;
        *rows += got;
        packed->taken += got;
        if ((got < wanted || packed->taken == table->rows) && !conclude(table))
            return false;
    }
    return true;
}
