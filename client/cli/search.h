/* What query and bench start from: one generation of an index, and queries that fit it. */
#ifndef CLIENT_CLI_SEARCH_H
#define CLIENT_CLI_SEARCH_H

#include "client/cli/server.h"

struct search {
    const knnd_index *index;
    knnd_type type;      /* the index's, and so the distances' */
    struct table *table; /* NULL for a self-join */
    knnd_query *query;   /* with all but its points and its output */
    knnd_report *report;
};

/* Loads the index first, if the daemon is private. Failures are reported; close it even then. */
bool search_open(struct search *search, struct server *server, const struct options *options);
void search_close(struct search *search);

/* Room for the answers to some queries. */
struct answers {
    size_t rows;
    int64_t *ids;
    void *distances;
    uint32_t *counts;
};

struct answers answers_allocate(size_t rows, uint32_t k, knnd_type type);
void answers_free(struct answers *answers);

#endif
