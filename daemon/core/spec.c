#include "daemon/core/spec.h"

#include <math.h>

#include "base/text.h"

/* ---- Arrays ---- */

bool count_rows(struct bytes coordinates, size_t row_size, size_t *rows, struct error *error)
{
    if (coordinates.size % row_size != 0)
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of coordinates are not whole rows of %zu bytes", coordinates.size,
                    row_size);
    *rows = coordinates.size / row_size;
    return true;
}

bool count_ragged_rows(struct bytes lengths, struct bytes data, size_t unit, size_t *rows,
                       struct error *error)
{
    if (lengths.size % sizeof(uint32_t) != 0)
        return FAIL(error, ERROR_INVALID, "%zu bytes of lengths are not whole uint32",
                    lengths.size);
    *rows = lengths.size / sizeof(uint32_t);
    size_t units = 0;
    for (size_t row = 0; row < *rows; row++)
        units += bytes_u32(lengths, row);
    return (data.size % unit == 0 && data.size / unit == units) ||
           FAIL(error, ERROR_INVALID, "the lengths add up to %zu x %zu bytes, but there are %zu",
                units, unit, data.size);
}

bool check_edges(struct bytes edges, struct error *error)
{
    if (edges.size % sizeof(double) != 0 || count_edges(edges) < 2)
        return FAIL(error, ERROR_INVALID, "the edges must be 2 or more float64, not %zu bytes",
                    edges.size);
    for (size_t i = 0; i < count_edges(edges); i++) {
        double edge = bytes_f64(edges, i);
        if (isnan(edge))
            return FAIL(error, ERROR_INVALID, "edge %zu is NaN", i);
        if (i > 0 && edge <= bytes_f64(edges, i - 1))
            return FAIL(error, ERROR_INVALID,
                        "the edges must ascend, but edge %zu is %.17g, after %.17g", i, edge,
                        bytes_f64(edges, i - 1));
    }
    return true;
}

/* ---- Types ---- */

static bool check_dtype(enum dtype dtype, struct error *error)
{
    return (unsigned)dtype <= DTYPE_TEXT ||
           FAIL(error, ERROR_UNSUPPORTED, "this server does not know dtype %d", (int)dtype);
}

bool dtype_to_scalar(enum dtype dtype, enum scalar *type, struct error *error)
{
    if (!check_dtype(dtype, error))
        return false;
    if (dtype != DTYPE_F32 && dtype != DTYPE_F64)
        return FAIL(error, ERROR_INVALID, "the dtype must be F32 or F64, not %d", (int)dtype);
    *type = dtype == DTYPE_F32 ? SCALAR_F32 : SCALAR_F64;
    return true;
}

bool dtype_to_content(enum dtype dtype, enum corpus_content *content, struct error *error)
{
    if (!check_dtype(dtype, error))
        return false;
    if (dtype < DTYPE_I64)
        return FAIL(error, ERROR_INVALID,
                    "the match metric takes integers, tokens or text: the dtype must be I64, "
                    "TOKENS or TEXT, not %d",
                    (int)dtype);
    *content = (enum corpus_content)(dtype - DTYPE_I64);
    return true;
}

/* ---- Names and owners ---- */

#define MAX_COLUMN_NAME 255
#define MAX_COLUMN_NAMES ((size_t)256 << 10)

bool check_index_name(const char *name, struct error *error)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    size_t length = strspn(name, allowed);
    if (length == 0 || length > MAX_NAME || name[length] != '\0' || name[0] == '.' ||
        name[0] == '-')
        return FAIL(error, ERROR_INVALID,
                    "an index's name is 1 to %d letters, digits, '_', '.' and '-', and starts "
                    "with neither of the last two",
                    MAX_NAME);
    return true;
}

bool check_column_names(char *const *columns, size_t count, struct error *error)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(columns[i]);
        if (!text_is_plain(columns[i]))
            return FAIL(error, ERROR_INVALID,
                        "the name of column %zu is not UTF-8 text without control characters", i);
        if (length > MAX_COLUMN_NAME)
            return FAIL(error, ERROR_LIMIT, "the name of column %zu is longer than %d bytes", i,
                        MAX_COLUMN_NAME);
        total += length;
    }
    if (total > MAX_COLUMN_NAMES)
        return FAIL(error, ERROR_LIMIT, "the columns' names together are longer than %zu bytes",
                    MAX_COLUMN_NAMES);
    return true;
}

bool owner_parse(struct bytes bytes, struct owner_id *owner, struct error *error)
{
    *owner = NO_OWNER;
    if (bytes.size == sizeof *owner)
        memcpy(owner, bytes.data, sizeof *owner);
    return bytes.size == 0 || owner_is_set(*owner) ||
           FAIL(error, ERROR_INVALID, "an owner is %zu random bytes", sizeof *owner);
}
