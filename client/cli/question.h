/* What a command asks about each query, and room for the answers. */
#ifndef CLIENT_CLI_QUESTION_H
#define CLIENT_CLI_QUESTION_H

#include "client/cli/bins.h"
#include "client/cli/values.h"
#include "client/formats/passthrough.h"

enum question_kind {
    NEAREST,
    KTH,
    LISTS, /* within a radius; these come through a receiver, and take no room */
    COUNTS,
    PAIRS,
    MATCHES,
};

struct question {
    enum question_kind kind;
    uint32_t k;
    double reach;       /* the radius, or with k the maximum distance */
    struct edges edges; /* borrowed */
    knnd_unit unit;
    bool with_ids, with_distances; /* of each neighbour */
    bool row_numbers;

    /* For matches. */
    struct column_values tolerances, weights;
    uint32_t candidates;
};

/* Of one generation of the index, with all but its points and its output. */
knnd_query *question_query(const struct question *question, const knnd_index *index);

static inline knnd_detail question_detail(const struct question *question)
{
    return question->with_distances ? KNND_WITH_DISTANCES : KNND_WITH_IDS;
}

/* A histogram is kept as tallies: the pairs below its first edge, in each bin, and beyond. */
static inline size_t question_tallies(const struct question *question)
{
    return question->kind == PAIRS ? question->edges.count + 1 : 0;
}

/* The answers to some queries. Arrays that the question does not fill are NULL. */
struct answers {
    size_t rows;
    uint64_t *tallies;
    int64_t *ids;
    void *distances;
    uint32_t *counts;
    uint32_t *scores, *edits;
    bool *exact;
    struct passthrough *kept; /* columns of the queries, or NULL */
};

/* The bytes that they take, for an index of that type: a multiple of 8. */
size_t answers_size(const struct question *question, knnd_dtype type, size_t rows);

/* Lays them out in a block of that size. */
struct answers answers_place(const struct question *question, knnd_dtype type, size_t rows,
                             void *block);

/* Makes them a query's output, unless it asks for lists. */
void answers_attach(const struct answers *answers, const struct question *question, knnd_dtype type,
                    knnd_query *query);

#endif
