/* A search as its caller described it. */
#ifndef CLIENT_LIB_QUERY_H
#define CLIENT_LIB_QUERY_H

#include "client/lib/runs.h"

enum form {
    FORM_ARRAYS,
    FORM_KTH,
    FORM_LISTS,
    FORM_PAIRS,
    FORM_MATCHES,
};

/* What its form has no use for is zero. */
struct output {
    enum form form;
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
    struct runs runs; /* of items or text */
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
    return output->form == FORM_ARRAYS ? output->keys != NULL : output->detail == KNND_WITH_KEYS;
}

/* The least that the server can send to fill it. */
Knnd__Detail output_detail(const struct output *output);

/* Whether it takes distances or keys. */
bool output_has_reals(const struct output *output);

/* Returns NULL, or why the question and the output make no search. Values are the server's to
 * judge. */
const char *query_fault(const knnd_query *query);

#endif
