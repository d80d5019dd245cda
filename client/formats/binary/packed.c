#include "client/formats/binary/packed.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

/* Small enough to stay in the cache while one field after another is picked out of it. */
#define BLOCK_SIZE ((size_t)128 << 10)
/* But a file by column takes a system call for each field of a block. */
#define MIN_ROWS_BY_COLUMN 1024

/* ---- Opening ---- */

void *fixed_rows_new(struct table *table, size_t size, const struct hints *hints)
{
    struct fixed_rows *fixed = table->reader = allocate(1, size);
    fixed->encoding = hints->encoding;
    return fixed;
}

struct column *fixed_rows_add_field(struct table *table, const char *name,
                                    const struct field *field)
{
    struct fixed_rows *fixed = table->reader;
    fixed->fields = grow_array(fixed->fields, table->width, sizeof *field);
    struct column *column = table_add_column(table);
    if (column == NULL)
        return NULL;
    struct field *copy = &fixed->fields[table->width - 1];
    *copy = *field;
    copy->null_digits = field->null_digits != NULL ? must(strdup(field->null_digits)) : NULL;
    column->name = name != NULL ? table_make_name(name) : NULL;
    column->fits_float32 = field_fits_float32(field);
    column->is_integral =
        field_is_integer(field) || (field->kind == FIELD_DIGITS && field->places == 0);
    if (field_is_text(field))
        column->content = CONTENT_TEXT;
    else if (field->kind == FIELD_OPAQUE)
        column->content = CONTENT_OPAQUE;
    return column;
}

bool fixed_rows_add_array(struct table *table, const char *name, struct field field, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++, field.offset += field.size) {
        char each[256] = "";
        if (name != NULL)
            snprintf(each, sizeof each, "%.200s[%" PRIu64 "]", name, i);
        if (fixed_rows_add_field(table, name != NULL ? each : NULL, &field) == NULL)
            return false;
    }
    return true;
}

bool fixed_rows_read_header(struct table *table, void *bytes, uint64_t size)
{
    size_t read = 0;
    uint64_t skipped = 0;
    bool ok = bytes != NULL ? input_read(&table->input, bytes, size, &read)
                            : input_skip(&table->input, size, &skipped);
    return ok && (read + skipped == size ||
                  COMPLAIN("%s: truncated: it ends within its header", table->input.name));
}

bool fixed_rows_wrong_size(const struct table *table, const char *which)
{
    if (table->rows == UNKNOWN)
        return COMPLAIN("%s: truncated: it ends within a row", table->input.name);
    return COMPLAIN("%s: wrong size: it holds %s bytes than its header claims for %" PRIu64
                    " rows, so it is truncated or damaged",
                    table->input.name, which, table->rows);
}

static bool check_tail(const struct table *table, uint64_t size)
{
    const struct fixed_rows *fixed = table->reader;
    return (size >= fixed->min_tail && size <= fixed->max_tail) ||
           fixed_rows_wrong_size(table, size < fixed->min_tail ? "fewer" : "more");
}

static bool check_size(struct table *table)
{
    const struct fixed_rows *fixed = table->reader;
    uint64_t claimed;
    if (table->rows == UNKNOWN || fixed->fetch != NULL)
        return true;
    if (__builtin_mul_overflow(table->rows, fixed->row_size, &claimed) || claimed > INT64_MAX)
        return fixed_rows_wrong_size(table, "fewer");
    if (fixed->by_column && !input_make_seekable(&table->input))
        return false;
    if (table->input.size == UNKNOWN)
        return true;
    uint64_t held = table->input.size - table->input.consumed;
    if (held < claimed)
        return fixed_rows_wrong_size(table, "fewer");
    return fixed->finish != NULL || check_tail(table, held - claimed);
}

bool fixed_rows_begin(struct table *table)
{
    struct fixed_rows *fixed = table->reader;
    if (table->width == 0 || fixed->row_size == 0)
        return COMPLAIN("%s: it has 0 columns; each point must be a row", table->input.name);
    if (fixed->row_size >= MAX_ROW_SIZE)
        return COMPLAIN("%s: a row is longer than %zu MiB", table->input.name, MAX_ROW_SIZE >> 20);
    fixed->block_rows = MAX(BLOCK_SIZE / fixed->row_size, 1);
    if (fixed->by_column && fixed->row_size <= MAX_ROW_SIZE / MIN_ROWS_BY_COLUMN)
        fixed->block_rows = MAX(fixed->block_rows, MIN_ROWS_BY_COLUMN);
    fixed->block = allocate(fixed->block_rows, fixed->row_size);
    return check_size(table);
}

void fixed_rows_close(struct table *table)
{
    struct fixed_rows *fixed = table->reader;
    for (uint32_t column = 0; column < table->width; column++)
        free(fixed->fields[column].null_digits);
    free(fixed->fields);
    free(fixed->block);
    free(fixed->scratch.bytes);
    free(fixed);
}

/* ---- Blocks of rows ---- */

bool fixed_rows_fetch(struct table *table, uint8_t *block, size_t rows, size_t *got)
{
    size_t row_size = ((const struct fixed_rows *)table->reader)->row_size, size;
    if (!input_read(&table->input, block, rows * row_size, &size))
        return false;
    *got = size / row_size;
    return size % row_size == 0 || fixed_rows_wrong_size(table, "fewer");
}

static bool fetch_column(struct table *table, uint32_t column, size_t rows)
{
    const struct fixed_rows *fixed = table->reader;
    if (column == NO_COLUMN)
        return true;
    const struct field *field = &fixed->fields[column];
    return input_read_at(&table->input, field->offset * table->rows + fixed->next_row * field->size,
                         fixed->block + field->offset * rows, rows * field->size);
}

static bool fetch_columns(struct table *table, size_t rows)
{
    bool ok = fetch_column(table, table->label_column, rows) &&
              fetch_column(table, table->radius_column, rows);
    for (uint32_t j = 0; ok && j < table->coords.count; j++)
        ok = fetch_column(table, table->coords.columns[j], rows);
    for (uint32_t i = 0; ok && i < table->kept.count; i++)
        ok = fetch_column(table, table->kept.columns[i], rows);
    return ok;
}

static bool fetch_block(struct table *table, uint8_t *block, size_t rows, size_t *got)
{
    const struct fixed_rows *fixed = table->reader;
    *got = rows;
    if (fixed->by_column)
        return fetch_columns(table, rows);
    return (fixed->fetch != NULL ? fixed->fetch : fixed_rows_fetch)(table, block, rows, got) &&
           (*got == rows || table->rows == UNKNOWN || fixed_rows_wrong_size(table, "fewer"));
}

/* ---- Reading ---- */

/* Whether the file's rows are the very bytes that are wanted. */
static bool needs_no_conversion(const struct table *table, const struct table_rows *to)
{
    const struct fixed_rows *fixed = table->reader;
    bool same = !fixed->by_column && !table->is_scaled &&
                fixed->row_size == table_row_size(table) && to->labels == NULL &&
                to->radii == NULL && to->kept == NULL && to->texts == NULL;
    for (uint32_t j = 0; same && j < table->coords.count; j++) {
        const struct field *field = &fixed->fields[table->coords.columns[j]];
        same = field->kind == (table->type == KNND_I64 ? FIELD_SIGNED : FIELD_FLOAT) &&
               !field->has_null && field->size == real_size(table->type) &&
               field->offset == j * field->size && !field->big_endian && !field->is_scaled;
    }
    return same;
}

/* A pipe's size, and a checksum, value_text only at the end. */
static bool finish_reading(struct table *table)
{
    struct fixed_rows *fixed = table->reader;
    struct input *input = &table->input;
    fixed->ended = true;
    if (fixed->by_column)
        return true;
    if (fixed->finish != NULL && !fixed->finish(table))
        return false;
    uint64_t tail = input->size - input->consumed;
    return (input->size != UNKNOWN ||
            input_skip(input, MIN(fixed->max_tail, UNKNOWN - 1) + 1, &tail)) &&
           check_tail(table, tail);
}

bool fixed_rows_read(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows)
{
    struct fixed_rows *fixed = table->reader;
    bool direct = needs_no_conversion(table, to);
    while (*rows < capacity && !fixed->ended) {
        const struct table_rows part = {
            .points = (char *)to->points + *rows * table_row_size(table),
            .labels = to->labels != NULL ? to->labels + *rows : NULL,
            .radii = to->radii != NULL ? to->radii + *rows : NULL,
            .kept = to->kept,
            .texts = to->texts,
        };
        size_t wanted = MIN(capacity - *rows, table->rows - fixed->next_row), got;
        wanted = direct ? wanted : MIN(wanted, fixed->block_rows);
        if (!fetch_block(table, direct ? part.points : fixed->block, wanted, &got) ||
            !(direct || convert_block(table, &part, got)))
            return false;
        *rows += got;
        fixed->next_row += got;
        if ((got < wanted || fixed->next_row == table->rows) && !finish_reading(table))
            return false;
    }
    return true;
}
