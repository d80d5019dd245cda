/* What a search of points sends. */
#ifndef CLIENT_LIB_POINTS_H
#define CLIENT_LIB_POINTS_H

#include "client/lib/query.h"

/* Makes a request of so many of the query's rows. Returns NULL if that fails the call. */
struct request *points_ask(knnd_call *call, const knnd_query *query, size_t first, size_t rows);

#endif
