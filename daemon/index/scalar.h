/* Coordinates and keys, in either of an index's two types. */
#ifndef DAEMON_INDEX_SCALAR_H
#define DAEMON_INDEX_SCALAR_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum scalar {
    SCALAR_F32,
    SCALAR_F64,
};

static inline size_t scalar_size(enum scalar type)
{
    return type == SCALAR_F32 ? sizeof(float) : sizeof(double);
}

static inline const char *scalar_name(enum scalar type)
{
    return type == SCALAR_F32 ? "f32" : "f64";
}

/* The largest magnitude of a coordinate. It keeps every key finite. */
static inline double scalar_largest(enum scalar type)
{
    return type == SCALAR_F32 ? 1e17 : 1e150;
}

static inline double scalar_round(enum scalar type, double value)
{
    return type == SCALAR_F32 ? (float)value : value;
}

static inline double scalar_get(enum scalar type, const void *values, size_t at)
{
    return type == SCALAR_F32 ? ((const float *)values)[at] : ((const double *)values)[at];
}

static inline void scalar_set(enum scalar type, void *values, size_t at, double value)
{
    if (type == SCALAR_F32)
        ((float *)values)[at] = (float)value;
    else
        ((double *)values)[at] = value;
}

void scalar_convert(enum scalar to_type, void *to, enum scalar from_type, const void *from,
                    size_t count);

/* Returns the position of the first value that an index of `index_type` cannot take, or `count`. */
size_t scalar_find_invalid(enum scalar index_type, enum scalar type, const void *values,
                           size_t count);

/* Sets `error` to say why that value was refused. */
void scalar_explain_invalid(enum scalar index_type, double value, uint64_t row, size_t column,
                            struct error *error);

#endif
