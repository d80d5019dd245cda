#ifndef CLIENT_CLI_SEARCH_H
#define CLIENT_CLI_SEARCH_H

#include "client/cli/histogram.h"
#include "client/cli/server.h"
#include "client/cli/values.h"
#include "client/formats/passthrough.h"

/* What a command asks about each query, and room for the answers. */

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

/* Rows of integers as queries for a match: an item for each column, around its value. */

/* Whether the question's options suit that index. Failures are reported. */
bool items_check(const struct question *question, const knnd_index *index);

/* Zeroed is empty. */
struct items {
    struct buffer items, starts;
};

/* Makes them the query's, which then borrows them. */
void items_attach(struct items *items, const struct question *question, const int64_t *values,
                  size_t rows, uint32_t columns, knnd_query *query);

void items_free(struct items *items);

/* What a search or a benchmark starts from: one generation of an index, and queries that fit it. */

struct search {
    const struct question *question;
    const knnd_index *index;
    knnd_dtype type; /* the index's, and so the distances' */
    bool self;
    struct table *table; /* a self-join has one only for its radii or kept columns */
    knnd_query *query;   /* with all but its points and its output */
    knnd_report *report;
};

/* Loads the index first, if the daemon is private. Failures are reported; close it even then. */
bool search_open(struct search *search, struct server *server, const struct options *options);
void search_close(struct search *search);

#endif
