/* The fields of a block of rows as coordinates, labels, radii and kept text. */
#include <math.h>

#include "base/text.h"
#include "client/formats/binary/packed.h"
#include "client/formats/encoding.h"
#include "client/formats/label.h"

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

/* For a message. It lasts until the scratch is next used. */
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

/* Makes the scratch that value, in UTF-8. */
static bool write_value(const struct row_block *block, uint32_t column, size_t row, bool *is_number)
{
    struct fixed_rows *fixed = block->fixed;
    const struct field *field = &fixed->fields[column];
    *is_number = field_write(field, bytes_of(block, column, row), &fixed->scratch);
    if (*is_number || field->kind == FIELD_UTF32)
        return true;
    if (fixed->encoding == NULL)
        return text_is_utf8(fixed->scratch.bytes) || refuse(block, column, row, NOT_UTF8);
    return encoding_convert(fixed->encoding, &fixed->scratch) ||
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

static bool pass_fields_through(const struct row_block *block, struct passthrough *kept)
{
    const struct column_list *columns = &block->table->kept;
    const struct buffer *text = &block->fixed->scratch;
    for (size_t row = 0; row < block->rows; row++) {
        for (uint32_t i = 0; i < columns->count; i++) {
            bool is_number;
            if (!write_value(block, columns->columns[i], row, &is_number))
                return false;
            if (is_number)
                passthrough_add_number(kept, text->bytes, text->size);
            else
                passthrough_add_text(kept, text->bytes);
        }
        passthrough_end_row(kept);
    }
    return true;
}

/* ---- Integers ---- */

/* Reports a fault, but for a label that is missing beside no point. */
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

static bool read_labels(const struct row_block *block, const struct table_rows *to)
{
    bool ok = true;
    for (size_t row = 0; ok && row < block->rows; row++)
        ok = read_integer(block, to, block->table->label_column, row, &to->labels[row]);
    return ok;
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

/* Catalogues have sexagesimal positions in fields of text. */
static bool read_from_text(const struct row_block *block, uint32_t dimension, void *points)
{
    const struct table *table = block->table;
    const struct conversion *conversion = &table->conversions[dimension];
    uint32_t column = table->coords.columns[dimension];
    for (size_t row = 0; row < block->rows; row++) {
        if (!write_value(block, column, row, &(bool){false}))
            return false;
        const char *text = block->fixed->scratch.bytes;
        double value;
        enum cell cell = cell_parse(text, PLAIN_NOTATION, &value);
        if (!table->allows_rounding && cell_rounds(text, PLAIN_NOTATION, value))
            return table_refuse_rounded(table, location_of(block, column, row), text);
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
            return table_refuse_rounded(table, location_of(block, column, row),
                                        value_text(block, column, row));
    }
    double scale = table->conversions[dimension].scale;
    for (size_t row = 0; scale != 1 && row < block->rows; row++)
        real_set(table->type, to, row * spacing, scale * real_get(table->type, to, row * spacing));
    return true;
}

/* The server would refuse them too, but it knows only the columns taken. */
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

/* The server is asked to skip these rows, and would skip a wrong latitude as quietly. */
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

bool convert_block(struct table *table, const struct table_rows *to, size_t rows)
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
    return (to->kept == NULL || pass_fields_through(&block, to->kept)) &&
           (to->labels == NULL || read_labels(&block, to));
}
