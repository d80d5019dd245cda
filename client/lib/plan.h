/* The size of a search's requests, and whether they go by the socket or through the region. */
#ifndef CLIENT_LIB_PLAN_H
#define CLIENT_LIB_PLAN_H

#include "client/lib/query.h"

/* What a search's replies have shown of its index. */
struct index_traits {
    bool is_streamed;
    bool has_row_numbers; /* and so no labels */
    knnd_dtype dtype;     /* 0 before the first reply */
};

struct planner {
    const knnd_call *call;
    const knnd_query *query;
    struct index_traits index;
};

/* A request, and its block of the region: its points, and then the room for its results. A request
 * by the socket has a `size` of 0. */
struct plan {
    size_t rows;
    size_t offset, size, room_size;
};

/* Plans a request for some of the rows from `first` up to `end`. */
struct plan plan_request(const struct planner *planner, size_t first, size_t end);

/* Whether a call with requests in flight may make another, for the rows from `first`. */
bool plan_allows_more(const struct planner *planner, size_t first);

/* The bytes that the rows from `first` are expected to move, if they can use a region. */
size_t plan_expected_bytes(const struct planner *planner, size_t first);

#endif
