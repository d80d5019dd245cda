/* knnd_query: a search as its caller described it, with a question, a source of rows and an output.
 * query.c builds and checks one, search.c runs it, and output.c stores the replies. */
#ifndef CLIENT_LIB_QUERY_H
#define CLIENT_LIB_QUERY_H

#include "client/lib/client.h"

enum output_kind {
    OUTPUT_ARRAYS,
    OUTPUT_KTH,
    OUTPUT_LISTS,
    OUTPUT_PAIRS,
    OUTPUT_MATCHES,
};

/* Where the answers go. Members that its kind does not use are zero. */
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
    struct ragged_rows ragged; /* the items or text */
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

/* The number by which the server, and a receiver, know a row of the query. */
static inline uint64_t query_row_number(const knnd_query *query, size_t row)
{
    return (query->source == SOURCE_OWN_ROWS ? query->first_own_row : query->first_row) + row;
}

static inline bool output_has_keys(const struct output *output)
{
    return output->kind == OUTPUT_ARRAYS ? output->keys != NULL : output->detail == KNND_WITH_KEYS;
}

/* ---- query.c ---- */

/* The least detail that the server can send to fill the output. */
Knnd__Detail output_detail(const struct output *output);

/* Whether the output takes distances or keys. */
bool output_has_reals(const struct output *output);

/* Returns why the question, source and output do not go together, or NULL. The server checks the
 * values. */
const char *query_error(const knnd_query *query);

/* ---- output.c ---- */

/* A checked Neighbours reply. Its arrays lie where they were read, so may start at any byte. */
struct piece {
    const Knnd__Neighbours *message;
    knnd_dtype dtype;
    size_t rows;
    const unaligned_u32 *counts;
    bool is_uncached; /* the output is too large to stay in the cache */
};

/* The position in a list that the last piece left unfinished. A resent request starts that list
 * again, and the receiver must not get its start twice. */
struct resume_point {
    size_t delivered; /* neighbours given to the receiver */
    size_t seen;      /* neighbours in the current request's pieces; at most `delivered` */
};

/* Each check returns whether the reply has the arrays that the query asked for, of sizes that
 * agree. The functions that store a reply rely on that. */
bool piece_check(struct piece *piece, const Knnd__Neighbours *message, const knnd_query *query);
bool matches_check(const Knnd__Matches *matches, const knnd_query *query, size_t *rows);

/* Stores a reply in the output's arrays, from `first_row`. */
void arrays_store(const knnd_query *query, size_t first_row, const struct piece *piece);
void matches_store(const Knnd__Matches *matches, const knnd_query *query, size_t first_row);

/* Gives the receiver whatever it does not have yet, and fails the call if it says to stop. Returns
 * false if a resent list has become shorter. */
bool lists_deliver(knnd_call *call, const struct output *output, const struct piece *piece,
                   struct resume_point *resume);

/* Pair counts are the sum of a search's replies, each of which must have a count for every bin. */
void pairs_clear(const knnd_query *query);
void pairs_add(const knnd_query *query, const Knnd__Pairs *pairs);

#endif
