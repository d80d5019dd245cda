#include "client/formats/binary/fixed_rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"

/* A block is small enough to stay in the cache while one field after another is decoded. */
#define BLOCK_SIZE ((size_t)128 << 10)
/* A file stored by column takes a system call for each field of a block, so its blocks are
 * larger. */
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

/* ---- Converting a block ---- */

struct row_block {
    struct table *table;
    struct fixed_rows *fixed;
    size_t rows;
};

static struct strided_values values_of(const struct row_block *block, uint32_t column)
{
    const struct fixed_rows *fixed = block->fixed;
    const struct field *field = &fixed->fields[column];
    if (fixed->by_column)
        return (struct strided_values){fixed->block + field->offset * block->rows, field->size,
                                       block->rows};
    return (struct strided_values){fixed->block + field->offset, fixed->row_size, block->rows};
}

static const uint8_t *bytes_of(const struct row_block *block, uint32_t column, size_t row)
{
    const struct strided_values values = values_of(block, column);
    return values.bytes + row * values.stride;
}

static struct location location_of(const struct row_block *block, uint32_t column, size_t row)
{
    return (struct location){0, block->fixed->next_row + row, column};
}

/* Returns a value as text for a message. It is valid until the scratch buffer is next used. */
static const char *value_text(const struct row_block *block, uint32_t column, size_t row)
{
    struct buffer *text = &block->fixed->scratch;
    bool is_number = field_write(&block->fixed->fields[column], bytes_of(block, column, row), text);
    return is_number && text->size == 0 ? "NaN" : text->bytes;
}

static bool refuse(const struct row_block *block, uint32_t column, size_t row, const char *why)
{
    return table_refuse(block->table, location_of(block, column, row),
                        value_text(block, column, row), why);
}

/* ---- Text ---- */

/* Writes a value to the scratch buffer, in UTF-8. */
static bool write_value(const struct row_block *block, uint32_t column, size_t row, bool *is_number)
{
    struct fixed_rows *fixed = block->fixed;
    const struct field *field = &fixed->fields[column];
    *is_number = field_write(field, bytes_of(block, column, row), &fixed->scratch);
    if (*is_number || field->kind == FIELD_UTF32)
        return true;
    if (fixed->encoding == NULL)
        return text_is_utf8(fixed->scratch.bytes) || refuse(block, column, row, NOT_UTF8);
    return convert_to_utf8(fixed->encoding, &fixed->scratch) ||
           refuse(block, column, row, "is not of that --encoding");
}

static bool read_texts(const struct row_block *block, struct text_rows *texts)
{
    const struct column_list *taken = &block->table->coords;
    for (size_t row = 0; row < block->rows; row++) {
        for (uint32_t j = 0; j < taken->count; j++) {
            if (!write_value(block, taken->columns[j], row, &(bool){false}))
                return false;
            text_rows_add_cell(texts, block->fixed->scratch.bytes);
        }
        text_rows_end(texts);
    }
    return true;
}

static bool pass_fields_through(const struct row_block *block, struct text_rows *kept)
{
    const struct column_list *columns = &block->table->kept;
    for (size_t row = 0; row < block->rows; row++) {
        for (uint32_t i = 0; i < columns->count; i++) {
            bool is_number;
            if (!write_value(block, columns->columns[i], row, &is_number))
                return false;
            const char *text = block->fixed->scratch.bytes;
            (is_number ? cell_write_number : cell_write_text)(&kept->text, text);
        }
        text_rows_end(kept);
    }
    return true;
}

/* ---- Integers ---- */

/* Reads a label or a value to match. A row that is no point may lack its label. */
static bool read_integer(const struct row_block *block, const struct table_rows *to,
                         uint32_t column, size_t row, int64_t *value)
{
    struct fixed_rows *fixed = block->fixed;
    const char *error =
        field_label(&fixed->fields[column], bytes_of(block, column, row), value, &fixed->scratch);
    return error == NULL || (error == label_missing && !table_is_point(block->table, to, row)) ||
           refuse(block, column, row,
                  column == block->table->label_column ? error : label_error_for_match(error));
}

static bool read_integers(const struct row_block *block, const struct table_rows *to)
{
    const struct column_list *taken = &block->table->coords;
    int64_t *values = to->points;
    bool ok = true;
    for (size_t row = 0; ok && row < block->rows; row++) {
        for (uint32_t j = 0; ok && j < taken->count; j++)
            ok = read_integer(block, to, taken->columns[j], row, values++);
    }
    return ok;
}

/* ---- Coordinates ---- */

/* Reads one coordinate from a field of text, where catalogues have sexagesimal positions. */
static bool read_from_text(const struct row_block *block, uint32_t dimension, void *points)
{
    const struct table *table = block->table;
    const struct unit_conversion *conversion = &table->conversions[dimension];
    uint32_t column = table->coords.columns[dimension];
    for (size_t row = 0; row < block->rows; row++) {
        if (!write_value(block, column, row, &(bool){false}))
            return false;
        const char *text = block->fixed->scratch.bytes;
        double value;
        enum cell cell = cell_parse(text, PLAIN_NOTATION, &value);
        if (!table->allows_rounding && cell_rounds(text, PLAIN_NOTATION, value))
            return table_refuse(table, location_of(block, column, row), text, WOULD_ROUND);
        value *= conversion->scale;
        const char *error = cell == CELL_TEXT || cell == CELL_MALFORMED
                                ? angle_read(text, conversion, &value)
                                : NULL;
        if (error != NULL)
            return refuse(block, column, row, error);
        real_set(table->type, points, row * table->coords.count + dimension, value);
    }
    return true;
}

static bool read_from_numbers(const struct row_block *block, uint32_t dimension, void *points)
{
    const struct table *table = block->table;
    uint32_t column = table->coords.columns[dimension], spacing = table->coords.count;
    const struct field *field = &block->fixed->fields[column];
    const struct strided_values values = values_of(block, column);
    void *to = (char *)points + dimension * real_size(table->type);
    field_read(field, &values, table->type, to, spacing);

    bool may_round = table->columns[column].is_integral && field->size >= sizeof(double);
    for (size_t row = 0; may_round && !table->allows_rounding && row < block->rows; row++) {
        if (fabs(real_get(table->type, to, row * spacing)) >= EXACT_INTEGERS &&
            field_rounds(field, bytes_of(block, column, row)))
            return refuse(block, column, row, WOULD_ROUND);
    }
    double scale = table->conversions[dimension].scale;
    for (size_t row = 0; scale != 1 && row < block->rows; row++)
        real_set(table->type, to, row * spacing, scale * real_get(table->type, to, row * spacing));
    return true;
}

/* Refuses a coordinate that is not finite. The server would too, but could not name the file's
 * column. */
static bool check_finite(const struct row_block *block, const void *points)
{
    const struct table *table = block->table;
    size_t count = block->rows * table->coords.count, at = 0;
    unsigned errors = 0;
    for (size_t i = 0; i < count; i++) /* without a branch, so that it vectorises */
        errors |= !isfinite(real_get(table->type, points, i));
    if (errors == 0)
        return true;
    while (isfinite(real_get(table->type, points, at)))
        at++;
    uint32_t column = table->coords.columns[at % table->coords.count];
    size_t row = at / table->coords.count;
    return table_refuse_missing(table, location_of(block, column, row),
                                value_text(block, column, row));
}

/* Makes withheld rows NaN. The server is asked to skip those, and would skip a wrong latitude as
 * quietly, so latitudes are checked here. */
static bool skip_withheld(const struct row_block *block, void *points)
{
    struct table *table = block->table;
    const struct bit_flag flag = block->fixed->withheld;
    const uint8_t *flags = block->fixed->block + flag.offset;
    size_t stride = block->fixed->row_size;
    bool checks_latitudes = table->is_sphere && table->if_missing != NULL;
    for (size_t row = 0; row < block->rows; row++) {
        if (flags[row * stride] & flag.mask) {
            real_set(table->type, points, row * table->coords.count, NAN);
            table->rows_withheld++;
        } else if (checks_latitudes && fabs(real_get(table->type, points, 2 * row + 1)) > 90) {
            return refuse(block, table->coords.columns[1], row,
                          "is beyond ±90, so it is no latitude");
        }
    }
    return true;
}

static bool read_points(const struct row_block *block, void *points)
{
    const struct table *table = block->table;
    bool may_be_missing = false;
    for (uint32_t j = 0; j < table->coords.count; j++) {
        const struct field *field = &block->fixed->fields[table->coords.columns[j]];
        may_be_missing |= !field_is_integer(field) || field->has_null;
        if (!(field_is_text(field) ? read_from_text : read_from_numbers)(block, j, points))
            return false;
    }
    return (table->if_missing == NULL || !may_be_missing || check_finite(block, points)) &&
           (!table->can_withhold || skip_withheld(block, points));
}

static bool convert_block(struct table *table, const struct table_rows *to, size_t rows)
{
    const struct row_block block = {table, table->reader, rows};
    if (!(to->texts != NULL         ? read_texts(&block, to->texts)
          : table->type == KNND_I64 ? read_integers(&block, to)
                                    : read_points(&block, to->points)))
        return false;
    if (to->radii != NULL) {
        const struct strided_values values = values_of(&block, table->radius_column);
        field_read(&block.fixed->fields[table->radius_column], &values, KNND_F64, to->radii, 1);
    }
    bool ok = to->kept == NULL || pass_fields_through(&block, to->kept);
    for (size_t row = 0; ok && to->labels != NULL && row < rows; row++)
        ok = read_integer(&block, to, table->label_column, row, &to->labels[row]);
    return ok;
}

/* ---- Reading ---- */

/* Whether the file's rows are already the bytes that the caller wants. */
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

/* Checks what follows the rows: a pipe's size, and a checksum, show only at the end. */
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
