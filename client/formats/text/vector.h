/* Cells that hold a whole vector: a list such as [1.0, 0.0], or a point in WKT. */
#ifndef CLIENT_FORMATS_TEXT_VECTOR_H
#define CLIENT_FORMATS_TEXT_VECTOR_H

#include "client/formats/buffer.h"

/* Whether it starts and ends as one does. It may be damaged between. */
bool vector_cell_detect(const char *text);

/* Zeroed is fit to parse into. */
struct vector_cell {
    struct buffer values; /* of double; there are none if it is empty */
    bool is_point;
    bool is_geographic; /* its point is a longitude and a latitude */
    bool is_rounded;    /* as cell_rounds() has it, for some value */
};

/* A list needs no brackets. Returns false if the text is no vector. */
bool vector_cell_parse(const char *text, struct vector_cell *vector);

static inline size_t vector_cell_length(const struct vector_cell *vector)
{
    return vector->values.size / sizeof(double);
}

static inline const double *vector_cell_values(const struct vector_cell *vector)
{
    return (const void *)vector->values.bytes;
}

#endif
