/* Cuts a query set into pipelined requests, and lays their answers out in the caller's arrays. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/client.h"
#include "proto/view.h"

/* Enough in flight to keep the socket, the server's loop and its device all busy. */
#define WINDOW 32
/* Small enough for a reply to stay in a core's cache while it is read and stored. */
#define ROWS_PER_REQUEST ((size_t)1 << 13)
#define RESULTS_PER_REQUEST ((size_t)1 << 17)
#define BYTES_PER_REQUEST ((size_t)1 << 19)

struct knnd_query {
    char index[256]; /* so long that a name cut to fit is still too long to be valid */
    uint32_t k;
    double max_distance;
    uint64_t generation;

    bool self_join;
    knnd_type type;
    const char *points;
    uint32_t dimensions;
    uint64_t first_row;
    size_t rows;

    int64_t *ids;
    knnd_type output_type;
    void *distances, *keys;
    uint32_t *counts;
};

struct search {
    knnd_call call;
    knnd_query query;
    size_t asked; /* rows */
};

knnd_query *knnd_query_new(const char *index, uint32_t k)
{
    knnd_query *query = malloc(sizeof *query);
    if (query == NULL)
        return NULL;
    *query = (knnd_query){.k = k, .max_distance = INFINITY, .output_type = KNND_F64};
    snprintf(query->index, sizeof query->index, "%s", index);
    return query;
}

void knnd_query_free(knnd_query *query)
{
    free(query);
}

void knnd_query_set_points(knnd_query *query, knnd_type type, const void *points, size_t rows,
                           uint32_t dimensions)
{
    query->self_join = false;
    query->type = type;
    query->points = points;
    query->rows = rows;
    query->dimensions = dimensions;
}

void knnd_query_set_own_rows(knnd_query *query, uint64_t first_row, size_t rows)
{
    query->self_join = true;
    query->first_row = first_row;
    query->rows = rows;
}

void knnd_query_set_first_row(knnd_query *query, uint64_t first_row)
{
    query->first_row = first_row;
}

void knnd_query_set_max_distance(knnd_query *query, double distance)
{
    query->max_distance = distance;
}

void knnd_query_set_generation(knnd_query *query, uint64_t generation)
{
    query->generation = generation;
}

void knnd_query_set_output(knnd_query *query, int64_t *ids, knnd_type type, void *distances,
                           uint32_t *counts)
{
    query->ids = ids;
    query->output_type = type;
    query->distances = distances;
    query->counts = counts;
}

void knnd_query_set_keys_output(knnd_query *query, void *keys)
{
    query->keys = keys;
}

static void produce(knnd_call *call)
{
    struct search *search = CONTAINER_OF(call, struct search, call);
    knnd_query *query = &search->query;
    size_t rows = MIN(query->rows - search->asked, ROWS_PER_REQUEST);
    rows = MIN(rows, RESULTS_PER_REQUEST / MAX(query->k, 1) + 1);

    Knnd__Query body = KNND__QUERY__INIT;
    body.name = query->index;
    body.generation = call->generation;
    body.question_case = KNND__QUERY__QUESTION_K;
    body.k = query->k;
    body.first_row = query->first_row + search->asked;
    body.with_keys = query->keys != NULL;
    if (query->max_distance != INFINITY) {
        body.reach_case = KNND__QUERY__REACH_MAX_DISTANCE;
        body.max_distance = query->max_distance;
    }
    if (query->self_join) {
        body.source_case = KNND__QUERY__SOURCE_OWN_ROWS;
        body.own_rows = (uint32_t)rows;
    } else {
        size_t row_size = query->dimensions * real_size(query->type);
        rows = MIN(rows, call_rows_per_request(call, row_size, BYTES_PER_REQUEST));
        body.source_case = KNND__QUERY__SOURCE_COORDINATES;
        body.coordinates.len = rows * row_size;
        body.coordinates.data = rows ? (uint8_t *)query->points + search->asked * row_size : NULL;
        body.type = (Knnd__Type)query->type;
        body.dimensions = query->dimensions;
    }

    struct request *request = call_request(call, KNND__REQUEST__BODY_QUERY, &body);
    if (request == NULL)
        return;
    request->next_row = search->asked;
    request->end_row = search->asked += rows;
    if (search->asked == query->rows)
        call_sent_all(call);
}

/* Whether the piece continues the request, with arrays that agree with one another. */
static bool piece_fits(const knnd_query *query, const struct request *request,
                       const Knnd__Neighbours *piece, bool more)
{
    size_t rows = piece->counts.len / sizeof(uint32_t);
    size_t awaited = request->end_row - request->next_row;
    if ((more ? rows > awaited : rows != awaited) ||
        piece->first_row != query->first_row + request->next_row ||
        (piece->type != KNND__TYPE__TYPE_F32 && piece->type != KNND__TYPE__TYPE_F64))
        return false;

    const loose_u32 *counts = (const void *)piece->counts.data;
    size_t total = 0;
    for (size_t row = 0; row < rows; row++) {
        if (counts[row] > query->k)
            return false;
        total += counts[row];
    }
    size_t real_bytes = total * real_size((knnd_type)piece->type);
    return piece->ids.len == total * sizeof(uint32_t) && piece->distances.len == real_bytes &&
           (query->keys == NULL || piece->keys.len == real_bytes);
}

/* A stretch of the output: `count` results of the piece, then padding. */
struct stretch {
    size_t to, from, count, padding;
};

static void store_ids(int64_t *ids, const loose_u32 *found, struct stretch at)
{
    for (size_t i = 0; i < at.count; i++)
        ids[at.to + i] = found[at.from + i];
    for (size_t i = at.count; i < at.count + at.padding; i++)
        ids[at.to + i] = -1;
}

static void store_reals(knnd_type type, void *reals, knnd_type found_type, const void *found,
                        struct stretch at)
{
    size_t size = real_size(type);
    if (type != found_type) {
        for (size_t i = 0; i < at.count; i++)
            ((double *)reals)[at.to + i] = ((const loose_float *)found)[at.from + i];
    } else if (at.count > 0) {
        memcpy((char *)reals + at.to * size, (const char *)found + at.from * size, at.count * size);
    }
    for (size_t i = at.count; i < at.count + at.padding; i++)
        real_set(type, reals, at.to + i, INFINITY);
}

static void store(const knnd_query *query, size_t first_row, const Knnd__Neighbours *piece)
{
    const loose_u32 *counts = (const void *)piece->counts.data;
    size_t rows = piece->counts.len / sizeof *counts;
    knnd_type type = (knnd_type)piece->type;
    if (query->counts != NULL && rows > 0)
        memcpy(query->counts + first_row, counts, rows * sizeof *counts);

    struct stretch at = {.to = first_row * query->k};
    for (size_t row = 0; row < rows; row++) {
        at.count += counts[row];
        at.padding = query->k - counts[row];
        if (at.padding == 0 && row + 1 < rows)
            continue; /* full rows go together */
        if (query->ids != NULL)
            store_ids(query->ids, (const void *)piece->ids.data, at);
        if (query->distances != NULL)
            store_reals(query->output_type, query->distances, type, piece->distances.data, at);
        if (query->keys != NULL)
            store_reals(query->output_type, query->keys, type, piece->keys.data, at);
        at = (struct stretch){.to = at.to + at.count + at.padding, .from = at.from + at.count};
    }
}

static bool consume(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    const knnd_query *query = &CONTAINER_OF(call, struct search, call)->query;
    const Knnd__Neighbours *piece = reply->neighbours;
    if (reply->body_case != KNND__REPLY__BODY_NEIGHBOURS ||
        !piece_fits(query, request, piece, reply->more))
        return false;

    bool wants_reals = query->distances != NULL || query->keys != NULL;
    if (call->generation != 0 && call->generation != piece->generation) {
        call_fail(call, KNND_STALE, "index '%s' was replaced during the search", query->index);
    } else if (wants_reals && piece->type == KNND__TYPE__TYPE_F64 &&
               query->output_type == KNND_F32) {
        call_fail(call, KNND_INVALID, "index '%s' is float64, so its distances need KNND_F64",
                  query->index);
    } else {
        call->generation = piece->generation;
        store(query, request->next_row, piece);
        request->next_row += piece->counts.len / sizeof(uint32_t);
    }
    return true;
}

knnd_call *knnd_start_search(knnd_client *client, const knnd_query *query)
{
    static const struct call_kind kind = {sizeof(struct search), WINDOW, produce, consume};
    knnd_call *call = call_new(client, &kind);
    if (call == NULL)
        return NULL;
    CONTAINER_OF(call, struct search, call)->query = *query;
    call->generation = query->generation;

    bool wants_reals = query->distances != NULL || query->keys != NULL;
    if (wants_reals && query->output_type != KNND_F32 && query->output_type != KNND_F64)
        call_fail(call, KNND_INVALID, "the output's type must be KNND_F32 or KNND_F64");
    else if (!query->self_join)
        call_check_array(call, query->type, query->points, query->rows, query->dimensions);
    client_send(client);
    return call;
}

knnd_status knnd_search(knnd_client *client, const knnd_query *query)
{
    return call_complete(client, knnd_start_search(client, query), NULL);
}
