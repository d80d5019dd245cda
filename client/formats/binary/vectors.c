/* The files of nearest-neighbour benchmarks. In TEXMEX's fvecs and its kin, each row starts with
 * its length. An fbin and its kin start with their rows and columns. */
#include <inttypes.h>

#include "client/formats/binary/packed.h"

static bool lay_out(struct table *table, size_t offset, uint32_t dimensions)
{
    struct packed *packed = table->reader;
    struct field field = *(const struct field *)table->format->variant;
    if (dimensions > MAX_WIDTH)
        return COMPLAIN("%s: it claims %u columns, so it is damaged or of another format",
                        table->input.name, dimensions);
    field.offset = offset;
    packed->row_size = offset + dimensions * field.size;
    return packed_add_array(table, NULL, field, dimensions);
}

static bool take_vecs(struct table *table, uint8_t *block, size_t rows, size_t *got)
{
    const struct packed *packed = table->reader;
    if (!packed_take(table, block, rows, got))
        return false;
    for (size_t row = 0; row < *got; row++) {
        uint32_t length;
        memcpy(&length, block + row * packed->row_size, sizeof length);
        if (length != table->width)
            return COMPLAIN("%s, row %" PRIu64 ": it claims %u values, but the first has %u",
                            table->input.name, packed->taken + row, length, table->width);
    }
    return true;
}

static bool open_vecs(struct table *table, const struct hints *hints)
{
    struct packed *packed = packed_new(table, sizeof *packed, hints);
    const struct input *input = &table->input;
    uint32_t length;
    if (input_held(input) == 0) {
        table->rows = 0;
        return true;
    }
    if (input_held(input) < sizeof length)
        return packed_wrong_size(table, "fewer");
    memcpy(&length, input_bytes(input), sizeof length);
    packed->take = take_vecs;
    if (!lay_out(table, sizeof length, length) || !packed_begin(table))
        return false;
    if (input->size == UNKNOWN)
        return true;
    if (input->size % packed->row_size != 0)
        return packed_wrong_size(table, "fewer");
    table->rows = input->size / packed->row_size;
    return true;
}

static bool open_bin(struct table *table, const struct hints *hints)
{
    packed_new(table, sizeof(struct packed), hints);
    uint32_t shape[2];
    if (!packed_read_header(table, shape, sizeof shape))
        return false;
    table->rows = shape[0];
    return lay_out(table, 0, shape[1]) && packed_begin(table);
}

static const struct field f32 = {.kind = FIELD_FLOAT, .size = 4},
                          i32 = {.kind = FIELD_SIGNED, .size = 4},
                          u8 = {.kind = FIELD_UNSIGNED, .size = 1},
                          i8 = {.kind = FIELD_SIGNED, .size = 1};

const struct format fvecs_format = {open_vecs, packed_read, packed_close, &f32};
const struct format ivecs_format = {open_vecs, packed_read, packed_close, &i32};
const struct format bvecs_format = {open_vecs, packed_read, packed_close, &u8};
const struct format fbin_format = {open_bin, packed_read, packed_close, &f32};
const struct format ibin_format = {open_bin, packed_read, packed_close, &i32};
const struct format u8bin_format = {open_bin, packed_read, packed_close, &u8};
const struct format i8bin_format = {open_bin, packed_read, packed_close, &i8};
