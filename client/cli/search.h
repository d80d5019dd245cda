/* What the commands that search have in common: opening an index and a file of queries that fits
 * it, making the request, and laying out the arrays of answers. */
#ifndef CLIENT_CLI_SEARCH_H
#define CLIENT_CLI_SEARCH_H

#include "client/cli/server.h"

/* Makes a query of this generation of the index, complete but for its points and its output. */
knnd_query *question_query(const struct question *question, const knnd_index *index);

static inline knnd_detail question_detail(const struct question *question)
{
    return question->with_distances ? KNND_WITH_DISTANCES : KNND_WITH_IDS;
}

/* The number of tallies, as histogram.h defines them. */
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
    struct text_rows *kept; /* columns of the queries, or NULL */
};

/* The size of the answers' arrays, for an index of that type: a multiple of 8 bytes. */
size_t answers_size(const struct question *question, knnd_dtype type, size_t rows);

/* Lays the arrays out in a block of answers_size(), and returns that size. */
size_t answers_place(struct answers *answers, const struct question *question, knnd_dtype type,
                     size_t rows, void *block);

/* Makes the arrays a query's output, unless it asks for lists. */
void answers_attach(const struct answers *answers, const struct question *question, knnd_dtype type,
                    knnd_query *query);

/* Makes rows of integers the query's items, one for each value. The query borrows the buffer. */
void items_attach(struct buffer *items, const struct question *question, const int64_t *values,
                  size_t rows, uint32_t columns, knnd_query *query);

/* One generation of an index, and queries that fit it. */
struct search_job {
    const struct question *question;
    const knnd_index *index;
    knnd_dtype type; /* the index's, and so the distances' */
    bool self;
    struct table *table; /* a self-join has one only for its radii or kept columns */
    knnd_query *query;   /* from question_query() */
    knnd_report *report;
};

/* Loads the index first, if the daemon is private. Close the search even on failure. */
bool search_open(struct search_job *search, struct server_conn *server,
                 const struct options *options);
void search_close(struct search_job *search);

#endif
