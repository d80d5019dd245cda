/* The key and the order of docs/answers.md, computed the plain way. The device's self-tests and
 * `knn bench` both check answers by it, so it shares no code with the kernels or the tree. */
#ifndef BASE_BRUTE_FORCE_H
#define BASE_BRUTE_FORCE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/scalar.h"

struct brute_metric {
    enum scalar type;
    uint32_t dimensions;
    enum brute_norm {
        BRUTE_SQUARES,
        BRUTE_SUM,
        BRUTE_LARGEST,
        BRUTE_DOT, /* minus the inner product */
    } norm;
    const double *periods; /* NULL, or one for each dimension, which may be infinite */
};

/* The key between two rows of the metric's type, which need not be wrapped. A norm only grows,
 * so once it reaches `bound`, what it has come to is returned. */
double brute_key(const struct brute_metric *metric, const void *query, const void *point,
                 double bound);

/* How many of the ascending edges, rounded to the type, are at most `value`. */
size_t brute_bin(enum scalar type, const double *edges, size_t count, double value);

struct brute_hit {
    double key;
    uint32_t id;
    int64_t label;
};

/* Selects the first k hits by (key, id), in a max-heap. The arrays are the caller's. */
struct brute_top {
    enum scalar type; /* of the keys */
    uint32_t k, count;
    void *keys;
    uint32_t *ids;
    int64_t *labels; /* or NULL, to drop them */
};

/* Unless `count` is k, the arrays must have room for one more. */
void brute_top_offer(struct brute_top *top, struct brute_hit hit);

/* The key from which no hit with a larger id than those so far is selected. k must not be 0. */
double brute_top_bound(const struct brute_top *top);

/* Puts the arrays in order, nearest first. Nothing more may be offered. */
void brute_top_sort(struct brute_top *top);

#endif
