/* A search as its caller described it. */
#ifndef CLIENT_LIB_QUERY_H
#define CLIENT_LIB_QUERY_H

#include "client/lib/client.h"
#include "proto/view.h"

enum output_kind {
    OUTPUT_ARRAYS,
    OUTPUT_KTH,
    OUTPUT_LISTS,
    OUTPUT_PAIRS,
    OUTPUT_MATCHES,
};

/* What its form has no use for is zero. */
struct output {
    enum output_kind kind;
    knnd_dtype dtype;
    int64_t *ids;
    void *distances, *keys;
    uint32_t *counts;

    knnd_detail detail;
    knnd_receiver *receiver;
    void *context;

    uint64_t *bins, *below, *above;

    uint32_t *scores, *edits;
    bool *exact;
};

enum source {
    SOURCE_POINTS,
    SOURCE_OWN_ROWS,
    SOURCE_ITEMS,
    SOURCE_TEXT,
};

struct knnd_query {
    char index[NAME_SIZE];
    uint64_t generation;

    Knnd__Query__QuestionCase question;
    uint32_t k;
    double radius;
    const double *radii, *edges;
    size_t edge_count;
    double max_distance;
    knnd_unit unit;
    uint32_t candidates;
    bool row_numbers, skip_invalid;

    enum source source;
    knnd_dtype dtype;
    const void *points;
    uint32_t dimensions;
    struct ragged ragged; /* of items or text */
    uint64_t first_row, first_own_row;
    size_t rows;

    struct output output;
};

static inline bool query_has_k(const knnd_query *query)
{
    return query->question == KNND__QUERY__QUESTION_K;
}

static inline bool query_is_match(const knnd_query *query)
{
    return query->source == SOURCE_ITEMS || query->source == SOURCE_TEXT;
}

static inline size_t query_point_size(const knnd_query *query)
{
    return query->source == SOURCE_POINTS ? query->dimensions * real_size(query->dtype) : 0;
}

/* The number by which the server, and a receiver, know that one of its rows. */
static inline uint64_t query_row_number(const knnd_query *query, size_t row)
{
    return (query->source == SOURCE_OWN_ROWS ? query->first_own_row : query->first_row) + row;
}

static inline bool output_has_keys(const struct output *output)
{
    return output->kind == OUTPUT_ARRAYS ? output->keys != NULL : output->detail == KNND_WITH_KEYS;
}

/* The least that the server can send to fill it. */
Knnd__Detail output_detail(const struct output *output);

/* Whether it takes distances or keys. */
bool output_has_reals(const struct output *output);

/* Returns NULL, or why the question and the output make no search. Values are the server's to
 * judge. */
const char *query_error(const knnd_query *query);

struct piece {
    const Knnd__Neighbours *message;
    knnd_dtype dtype;
    size_t rows;
    const loose_u32 *counts;
    bool is_uncached; /* the output that it goes to */
};

/* Returns whether it has the arrays that the query asked for, of sizes that agree. The copying
 * below checks nothing. */
bool piece_open(struct piece *piece, const Knnd__Neighbours *message, const knnd_query *query);

/* ---- arrays.c ---- */

/* Into an output of arrays, or of k-th distances, from that row of it. */
void arrays_store(const knnd_query *query, size_t first_row, const struct piece *piece);

/* ---- lists.c ---- */

/* A place in the list that the last piece left unfinished. A request that is made again starts that
 * list afresh. */
struct resume_point {
    size_t delivered; /* to the receiver */
    size_t seen;      /* in the current request's pieces; never more */
};

/* To an output's receiver, except for what it already has. Fails the call if that says stop.
 * Returns false if a list has become shorter. */
bool lists_deliver(knnd_call *call, const struct output *output, const struct piece *piece,
                   struct resume_point *resume);

void pairs_clear(const knnd_query *query);

/* Whether it has a count for each of the query's bins. */
bool pairs_check(const Knnd__Pairs *pairs, const knnd_query *query);
void pairs_add(const knnd_query *query, const Knnd__Pairs *pairs);

/* Whether it has the arrays that the query is due, of sizes that agree. If so, it sets `rows`. */
bool matches_check(const Knnd__Matches *matches, const knnd_query *query, size_t *rows);

/* Into the output, from that row of it. */
void matches_store(const Knnd__Matches *matches, const knnd_query *query, size_t first_row);

#endif
