/* What a search or a benchmark starts from: one generation of an index, and queries that fit it. */
#ifndef CLIENT_CLI_SEARCH_H
#define CLIENT_CLI_SEARCH_H

#include "client/cli/server.h"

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
