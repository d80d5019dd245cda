/* The readers of nearest-neighbour benchmark files. In TEXMEX's fvecs, ivecs and bvecs, each row
 * starts with its length. In fbin, ibin, u8bin and i8bin, the file starts with its shape. */
#include <inttypes.h>

#include "client/formats/binary/fixed_rows.h"

static bool describe_rows(struct table *table, size_t offset, uint32_t dimensions)
{
    struct fixed_rows *fixed = table->reader;
    struct field field = *(const struct field *)table->format->variant;
    if (dimensions > MAX_WIDTH)
        return COMPLAIN("%s: it claims %u columns, so it is damaged or of another format",
                        table->input.name, dimensions);
    field.offset = offset;
    fixed->row_size = offset + dimensions * field.size;
    return fixed_rows_add_array(table, NULL, field, dimensions);
}

static bool fetch_vecs(struct table *table, uint8_t *block, size_t rows, size_t *got)
{
    const struct fixed_rows *fixed = table->reader;
    if (!fixed_rows_fetch(table, block, rows, got))
        return false;
    for (size_t row = 0; row < *got; row++) {
        uint32_t length;
        memcpy(&length, block + row * fixed->row_size, sizeof length);
        if (length != table->width)
            return COMPLAIN("%s, row %" PRIu64 ": it claims %u values, but the first has %u",
                            table->input.name, fixed->next_row + row, length, table->width);
    }
    return true;
}

static bool open_vecs(struct table *table, const struct hints *hints)
{
    struct fixed_rows *fixed = fixed_rows_new(table, sizeof *fixed, hints);
    const struct input *input = &table->input;
    uint32_t length;
    if (input_buffered(input) == 0) {
        table->rows = 0;
        return true;
    }
    if (input_buffered(input) < sizeof length)
        return fixed_rows_wrong_size(table, "fewer");
    memcpy(&length, input_bytes(input), sizeof length);
    fixed->fetch = fetch_vecs;
    if (!describe_rows(table, sizeof length, length) || !fixed_rows_begin(table))
        return false;
    if (input->size == UNKNOWN)
        return true;
    if (input->size % fixed->row_size != 0)
        return fixed_rows_wrong_size(table, "fewer");
    table->rows = input->size / fixed->row_size;
    return true;
}

static bool open_bin(struct table *table, const struct hints *hints)
{
    fixed_rows_new(table, sizeof(struct fixed_rows), hints);
    uint32_t shape[2];
    if (!fixed_rows_read_header(table, shape, sizeof shape))
        return false;
    table->rows = shape[0];
    return describe_rows(table, 0, shape[1]) && fixed_rows_begin(table);
}

static const struct field f32 = {.kind = FIELD_FLOAT, .size = 4},
                          i32 = {.kind = FIELD_SIGNED, .size = 4},
                          u8 = {.kind = FIELD_UNSIGNED, .size = 1},
                          i8 = {.kind = FIELD_SIGNED, .size = 1};

const struct format fvecs_format = {open_vecs, fixed_rows_read, fixed_rows_close, &f32};
const struct format ivecs_format = {open_vecs, fixed_rows_read, fixed_rows_close, &i32};
const struct format bvecs_format = {open_vecs, fixed_rows_read, fixed_rows_close, &u8};
const struct format fbin_format = {open_bin, fixed_rows_read, fixed_rows_close, &f32};
const struct format ibin_format = {open_bin, fixed_rows_read, fixed_rows_close, &i32};
const struct format u8bin_format = {open_bin, fixed_rows_read, fixed_rows_close, &u8};
const struct format i8bin_format = {open_bin, fixed_rows_read, fixed_rows_close, &i8};
