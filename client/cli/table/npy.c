/* NumPy's .npy arrays, of any real type, in either order and either byte order. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/console.h"
#include "client/cli/table/format.h"
#include "client/cli/table/label.h"
#include "client/cli/table/npy_value.h"

#define BLOCK_SIZE ((size_t)1 << 20)

struct npy {
    struct npy_header header;
    size_t row_size;
    uint8_t *block; /* of the file's own bytes */
    size_t block_size;
};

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

/* Some rows of the file, and where they go. */
struct block {
    const struct table_rows *to;
    size_t first, rows; /* `first` is a row of `to` */
    size_t stride;      /* between a column's values */
};

/* Returns the block's first value in that column, or NULL. */
static const uint8_t *fetch(struct table *table, const struct block *block, uint32_t column)
{
    const struct npy *npy = table->reader;
    size_t size = npy->header.size;
    if (!npy->header.fortran_order)
        return npy->block + column * size;
    uint64_t offset = (column * table->rows + table->rows_read + block->first) * size;
    return input_read_at(&table->input, offset, npy->block, block->rows * size) ? npy->block : NULL;
}

/* Fills the nth of the `width` values in each row of an array. */
static bool read_reals(struct table *table, const struct block *block, uint32_t column,
                       knnd_type type, void *array, size_t nth, size_t width)
{
    const struct npy_header *header = &((const struct npy *)table->reader)->header;
    const uint8_t *bytes = fetch(table, block, column);
    for (size_t row = 0; bytes != NULL && row < block->rows; row++)
        real_set(type, array, (block->first + row) * width + nth,
                 npy_real(header, bytes + row * block->stride));
    return bytes != NULL;
}

static bool read_labels(struct table *table, const struct block *block)
{
    const struct npy_header *header = &((const struct npy *)table->reader)->header;
    const uint8_t *bytes = fetch(table, block, table->label_column);
    if (bytes == NULL)
        return false;
    for (size_t row = block->first; row < block->first + block->rows;
         row++, bytes += block->stride) {
        const char *fault = npy_label(header, bytes, &block->to->labels[row]);
        if (fault != NULL && (fault != label_missing || table_is_point(table, block->to, row)))
            return COMPLAIN("%s, row %" PRIu64 ", column %u: %.17g %s", table->input.name,
                            table->rows_read + row, table->label_column, npy_real(header, bytes),
                            fault);
    }
    return true;
}

static bool read_block(struct table *table, const struct table_rows *to, size_t first, size_t rows)
{
    const struct npy *npy = table->reader;
    bool by_column = npy->header.fortran_order;
    const struct block block = {to, first, rows, by_column ? npy->header.size : npy->row_size};
    bool ok = by_column || read_rows(table, npy->block, rows);
    for (uint32_t j = 0; ok && j < table->dimensions; j++)
        ok = read_reals(table, &block, table->taken[j], table->type, to->points, j,
                        table->dimensions);
    return ok && (to->labels == NULL || read_labels(table, &block)) &&
           (to->radii == NULL ||
            read_reals(table, &block, table->radius_column, KNND_F64, to->radii, 0, 1));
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

static bool read_npy(struct table *table, const struct table_rows *to, size_t capacity,
                     size_t *rows)
{
    const struct npy *npy = table->reader;
    uint64_t left = table->rows - table->rows_read;
    size_t wanted = MIN(capacity, left);
    size_t per_block =
        npy->block_size / (npy->header.fortran_order ? npy->header.size : npy->row_size);
    bool direct = is_as_wanted(table) && to->labels == NULL && to->radii == NULL;

    while (*rows < wanted) {
        size_t count = MIN(wanted - *rows, per_block);
        char *points = (char *)to->points + *rows * table_row_size(table);
        if (!(direct ? read_rows(table, points, count) : read_block(table, to, *rows, count)))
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
