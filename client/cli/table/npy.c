/* NumPy's .npy arrays, of any real type, in either order and either byte order. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/console.h"
#include "client/cli/table/format.h"
#include "client/cli/table/npy_header.h"

#define BLOCK_SIZE ((size_t)1 << 20)

struct npy {
    struct npy_header header;
    size_t row_size;
    uint8_t *block; /* of the file's own bytes */
    size_t block_size;
};

static double from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31  ? (fraction != 0 ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
}

static double decode(const struct npy_header *header, const uint8_t *bytes)
{
    union {
        uint8_t bytes[16];
        uint64_t integer;
        uint16_t f16;
        float f32;
        double f64;
        long double wide;
    } value = {{0}};
    for (unsigned i = 0; i < header->size; i++)
        value.bytes[i] = bytes[header->big_endian ? header->size - 1 - i : i];

    if (header->kind == 'i') {
        int sign = bytes[header->big_endian ? 0 : header->size - 1] >> 7;
        memset(value.bytes + header->size, -sign, sizeof value.bytes - header->size);
        return (double)(int64_t)value.integer;
    }
    if (header->kind != 'f')
        return (double)value.integer;
    switch (header->size) {
    case 2:
        return from_half(value.f16);
    case 4:
        return value.f32;
    case 8:
        return value.f64;
    default:
        return (double)value.wide;
    }
}

/* Fills one dimension of `rows` rows from values that lie `stride` bytes apart. */
static void convert(const struct table *table, void *values, uint32_t dimension, size_t rows,
                    const uint8_t *bytes, size_t stride)
{
    const struct npy *npy = table->reader;
    for (size_t row = 0; row < rows; row++)
        real_set(table->type, values, row * table->dimensions + dimension,
                 decode(&npy->header, bytes + row * stride));
}

static bool wrong_size(const struct table *table, const char *which)
{
    const struct npy_header *header = &((const struct npy *)table->reader)->header;
    return COMPLAIN("%s: wrong size: it holds %s than the %" PRIu64 " x %" PRIu64
                    " values that its header claims",
                    table->input.name, which, header->rows, header->columns);
}

static bool read_rows(struct table *table, void *bytes, size_t rows)
{
    size_t size = rows * ((const struct npy *)table->reader)->row_size, got;
    return input_read(&table->input, bytes, size, &got) &&
           (got == size || wrong_size(table, "fewer"));
}

static bool read_block(struct table *table, void *values, uint64_t first, size_t rows)
{
    struct npy *npy = table->reader;
    size_t size = npy->header.size;
    if (!npy->header.fortran_order && !read_rows(table, npy->block, rows))
        return false;
    for (uint32_t j = 0; j < table->dimensions; j++) {
        uint32_t column = table->taken[j];
        if (!npy->header.fortran_order)
            convert(table, values, j, rows, npy->block + column * size, npy->row_size);
        else if (input_read_at(&table->input, (column * table->rows + first) * size, npy->block,
                               rows * size))
            convert(table, values, j, rows, npy->block, size);
        else
            return false;
    }
    return true;
}

static bool is_as_wanted(const struct table *table)
{
    const struct npy_header *header = &((const struct npy *)table->reader)->header;
    bool same = !header->fortran_order && !header->big_endian && header->kind == 'f' &&
                header->size == real_size(table->type) && table->dimensions == table->width;
    for (uint32_t j = 0; same && j < table->dimensions; j++)
        same = table->taken[j] == j;
    return same;
}

/* A pipe's size shows only at its end. */
static bool check_end(struct table *table)
{
    char extra;
    size_t got;
    return table->input.size != UNKNOWN ||
           (input_read(&table->input, &extra, 1, &got) && (got == 0 || wrong_size(table, "more")));
}

static bool read_npy(struct table *table, void *values, size_t capacity, size_t *rows)
{
    const struct npy *npy = table->reader;
    uint64_t left = table->rows - table->rows_read;
    size_t wanted = MIN(capacity, left);
    size_t per_block =
        npy->block_size / (npy->header.fortran_order ? npy->header.size : npy->row_size);
    bool direct = is_as_wanted(table);

    while (*rows < wanted) {
        size_t count = MIN(wanted - *rows, per_block);
        char *to = (char *)values + *rows * table_row_size(table);
        if (!(direct ? read_rows(table, to, count)
                     : read_block(table, to, table->rows_read + *rows, count)))
            return false;
        *rows += count;
    }
    return wanted < left || check_end(table);
}

static bool check_size(struct table *table)
{
    const struct npy_header *header = &((const struct npy *)table->reader)->header;
    uint64_t claimed;
    if (__builtin_mul_overflow(header->rows, header->columns, &claimed) ||
        __builtin_mul_overflow(claimed, header->size, &claimed) || claimed > INT64_MAX)
        return wrong_size(table, "fewer");
    if (header->fortran_order && !input_make_seekable(&table->input))
        return false;
    uint64_t held = table->input.size - table->input.taken;
    return table->input.size == UNKNOWN || held == claimed ||
           wrong_size(table, held < claimed ? "fewer" : "more");
}

static bool open_npy(struct table *table, const struct table_options *options)
{
    (void)options;
    struct npy *npy = table->reader = allocate(1, sizeof *npy);
    const struct npy_header *header = &npy->header;
    if (!npy_header_read(&npy->header, &table->input) || !check_size(table))
        return false;
    if (header->columns == 0 || header->columns > MAX_WIDTH)
        return COMPLAIN("%s: it has %" PRIu64 " columns; each point must be a row",
                        table->input.name, header->columns);

    npy->row_size = header->columns * header->size;
    npy->block_size = MAX(npy->row_size, BLOCK_SIZE);
    npy->block = allocate(npy->block_size, 1);
    table->type = header->kind == 'f' && header->size <= sizeof(float) ? KNND_F32 : KNND_F64;
    table->rows = header->rows;
    table->width = (uint32_t)header->columns;
    table->columns = allocate(table->width, sizeof *table->columns);
    return true;
}

static void close_npy(void *reader)
{
    struct npy *npy = reader;
    free(npy->block);
    free(npy);
}

const struct format npy_format = {open_npy, read_npy, close_npy};
