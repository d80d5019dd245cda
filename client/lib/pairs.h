/* Pair counts, which are the sum of the replies to a search. */
#ifndef CLIENT_LIB_PAIRS_H
#define CLIENT_LIB_PAIRS_H

#include "client/lib/query.h"

void pairs_clear(const knnd_query *query);

/* Whether it has a count for each of the query's bins. */
bool pairs_check(const Knnd__Pairs *pairs, const knnd_query *query);
void pairs_add(const knnd_query *query, const Knnd__Pairs *pairs);

#endif
