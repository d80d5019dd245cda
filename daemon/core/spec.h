/* The plain values that specs are made of, and the checks on them.
 *
 * A spec is a request as a front has decoded it. It borrows its strings and arrays, and nothing in
 * it has been checked: even an enum may hold any number. So every front gets the same errors. */
#ifndef DAEMON_CORE_SPEC_H
#define DAEMON_CORE_SPEC_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"
#include "daemon/index/dataset.h"

/* ---- Arrays ---- */

/* Borrowed bytes, which need not be aligned. `data` may be NULL if there are none. */
struct bytes {
    const void *data;
    size_t size;
};

static inline struct bytes bytes_of(const void *values, size_t count, size_t value_size)
{
    return (struct bytes){values, count * value_size};
}

static inline const char *bytes_at(struct bytes bytes, size_t offset)
{
    return bytes.size > 0 ? (const char *)bytes.data + offset : "";
}

static inline uint32_t bytes_u32(struct bytes bytes, size_t nth)
{
    uint32_t value;
    memcpy(&value, (const char *)bytes.data + nth * sizeof value, sizeof value);
    return value;
}

static inline double bytes_f64(struct bytes bytes, size_t nth)
{
    double value;
    memcpy(&value, (const char *)bytes.data + nth * sizeof value, sizeof value);
    return value;
}

/* Counts the rows of `coordinates`, which must be whole. */
bool count_rows(struct bytes coordinates, size_t row_size, size_t *rows, struct error *error);

/* Counts the uint32 in `lengths`, which must add up to the size of `data` in units. */
bool count_ragged_rows(struct bytes lengths, struct bytes data, size_t unit, size_t *rows,
                       struct error *error);

/* Checks that the edges of some bins are two or more float64, which ascend. */
bool check_edges(struct bytes edges, struct error *error);

static inline size_t count_edges(struct bytes edges)
{
    return edges.size / sizeof(double);
}

/* ---- Types. Their numbers are public: errors quote them, and generations hash them. ---- */

enum dtype {
    DTYPE_UNSPECIFIED,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_I64,
    DTYPE_TOKENS,
    DTYPE_TEXT,
};

enum metric_code {
    METRIC_CODE_EUCLIDEAN,
    METRIC_CODE_MANHATTAN,
    METRIC_CODE_CHEBYSHEV,
    METRIC_CODE_COSINE,
    METRIC_CODE_SPHERE,
    METRIC_CODE_MATCH, /* asks for an inverted index, which has no `enum metric` */
    METRIC_CODE_DOT,
};

static inline enum dtype dtype_of_scalar(enum scalar type)
{
    return type == SCALAR_F32 ? DTYPE_F32 : DTYPE_F64;
}

static inline enum dtype dtype_of_content(enum corpus_content content)
{
    return (enum dtype)(DTYPE_I64 + content);
}

bool dtype_to_scalar(enum dtype dtype, enum scalar *type, struct error *error);
bool dtype_to_content(enum dtype dtype, enum corpus_content *content, struct error *error);

/* ---- Names. What passes these checks is safe in logs, replies and file names. ---- */

#define MAX_NAME 128
/* For what the log calls a client: its address, or its process. */
#define CLIENT_NAME_SIZE 64

bool check_index_name(const char *name, struct error *error);
bool check_column_names(char *const *columns, size_t count, struct error *error);

/* ---- Owners ---- */

/* The secret that leads to a client's temporary indexes. NO_OWNER leads to the public ones. */
struct owner_id {
    uint64_t words[2];
};

#define NO_OWNER ((struct owner_id){0})

/* Compares in constant time. */
static inline bool owner_equals(struct owner_id a, struct owner_id b)
{
    return ((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1])) == 0;
}

static inline bool owner_is_set(struct owner_id id)
{
    return !owner_equals(id, NO_OWNER);
}

/* No bytes are NO_OWNER. */
bool owner_parse(struct bytes bytes, struct owner_id *owner, struct error *error);

#endif
