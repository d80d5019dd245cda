/* What a search of a match index sends and receives, in place of points and their neighbours. */
#ifndef CLIENT_LIB_MATCH_H
#define CLIENT_LIB_MATCH_H

#include "client/lib/query.h"

/* Makes a request of so many of the query's rows. Returns NULL if that fails the call. */
struct request *match_ask(knnd_call *call, const knnd_query *query, size_t first, size_t rows);

/* Whether it has the arrays that the query is due, of sizes that agree. If so, it sets `rows`. */
bool matches_check(const Knnd__Matches *matches, const knnd_query *query, size_t *rows);

/* Into the output, from that row of it. */
void matches_store(const Knnd__Matches *matches, const knnd_query *query, size_t first_row);

#endif
