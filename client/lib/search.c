/* The search call: cuts a query's rows into pipelined requests, checks that each reply comes in its
 * place and from one generation, and resends what a failure left unanswered. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "client/lib/plan.h"

struct search_call {
    knnd_call call;
    knnd_query query;
    size_t sent; /* how many rows have been sent at least once */
    struct planner planner;
    struct resume_point resume;
};

static struct search_call *search_of(const knnd_call *call)
{
    return CONTAINER_OF(call, struct search_call, call);
}

static const knnd_query *query_of(const knnd_call *call)
{
    return &search_of(call)->query;
}

/* ---- Requests ---- */

static void put_question(Knnd__Query *body, const knnd_query *query, size_t first, size_t rows)
{
    body->question_case = query->question;
    if (query_has_k(query))
        body->k = query->k;
    else if (query->question == KNND__QUERY__QUESTION_RADIUS)
        body->radius = query->radius;
    else if (query->question == KNND__QUERY__QUESTION_RADII)
        body->radii = bytes_of(query->radii, sizeof(double), first, rows);
    else
        body->edges = bytes_of(query->edges, sizeof(double), 0, query->edge_count);

    if (query->max_distance != INFINITY) {
        body->reach_case = KNND__QUERY__REACH_MAX_DISTANCE;
        body->max_distance = query->max_distance;
    }
    body->unit = (Knnd__Unit)query->unit;
    body->skip_invalid = query->skip_invalid;
    if (query->output.kind != OUTPUT_PAIRS) {
        body->detail = output_detail(&query->output);
        body->with_keys = output_has_keys(&query->output);
        body->row_numbers = query->row_numbers;
    }
}

static struct request *request_points(knnd_call *call, const knnd_query *query, size_t first,
                                      struct plan plan)
{
    size_t rows = plan.rows;
    ProtobufCBinaryData points = bytes_of(query->points, query_point_size(query), first, rows);
    Knnd__Span shared_points = span_of(plan.offset, points.len);
    Knnd__Span room = span_of(plan.offset + plan.size - plan.room_size, plan.room_size);
    Knnd__Query body = KNND__QUERY__INIT;
    body.name = (char *)query->index;
    body.generation = call->generation;
    put_question(&body, query, first, rows);
    body.first_row = query_row_number(query, first);
    if (query->source == SOURCE_OWN_ROWS) {
        body.source_case = KNND__QUERY__SOURCE_OWN_ROWS;
        body.own_rows = (uint32_t)rows;
    } else if (plan.size > 0) {
        body.source_case = KNND__QUERY__SOURCE_SHARED_COORDINATES;
        body.shared_coordinates = &shared_points;
    } else {
        body.source_case = KNND__QUERY__SOURCE_COORDINATES;
        body.coordinates = points;
    }
    if (query->source == SOURCE_POINTS) {
        body.dtype = (Knnd__Dtype)query->dtype;
        body.dimensions = query->dimensions;
    }
    if (plan.room_size > 0) {
        body.destination_case = KNND__QUERY__DESTINATION_ROOM;
        body.room = &room;
    }

    struct request *request = call_request(call, KNND__REQUEST__BODY_QUERY, &body);
    if (request != NULL && plan.size > 0) {
        request->room = (struct wire_span){room.offset, room.size};
        region_lend(region_of(call), request->id, plan.offset, plan.size);
        region_write(region_of(call), plan.offset, points);
    }
    return request;
}

_Static_assert(sizeof(knnd_item) == 24, "items lie on the wire as they do in memory");

static struct request *request_matches(knnd_call *call, const knnd_query *query, size_t first,
                                       size_t rows)
{
    Knnd__Match body = KNND__MATCH__INIT;
    body.name = (char *)query->index;
    body.generation = call->generation;
    body.k = query->k;
    body.dtype = (Knnd__Dtype)query->dtype;
    body.queries = ragged_bytes(&query->ragged, first, rows);
    body.first_row = query_row_number(query, first);
    body.row_numbers = query->row_numbers;
    body.candidates = query->candidates;
    if (!ragged_lengths(call, &query->ragged, first, rows, &body.lengths))
        return NULL;
    struct request *request = call_request(call, KNND__REQUEST__BODY_MATCH, &body);
    free(body.lengths.data);
    return request;
}

/* Requests as many rows from `*next` up to `end` as fit, and moves `*next` past them. Returns false
 * if that fails the call. */
static bool request_rows(struct search_call *search, size_t *next, size_t end)
{
    const knnd_query *query = &search->query;
    struct plan plan = plan_request(&search->planner, *next, end);
    struct request *request = query_is_match(query)
                                  ? request_matches(&search->call, query, *next, plan.rows)
                                  : request_points(&search->call, query, *next, plan);
    if (request == NULL)
        return false;
    request->next_row = *next;
    request->end_row = *next += plan.rows;
    search->resume.seen = 0;
    return true;
}

static void produce(knnd_call *call)
{
    struct search_call *search = search_of(call);
    size_t expected = plan_expected_bytes(&search->planner, search->sent);
    if (connection_ask_for_region(&call->client->connection, expected))
        return;
    if (list_empty(&call->to_resend)) {
        request_rows(search, &search->sent, search->query.rows);
    } else {
        /* A new server may need the unanswered rows in smaller requests. */
        struct request *old = CONTAINER_OF(call->to_resend.next, struct request, in_call);
        if (request_rows(search, &old->next_row, old->end_row) && old->next_row == old->end_row) {
            list_remove(&old->in_call);
            free(old);
        }
    }
    if (search->sent == search->query.rows && list_empty(&call->to_resend))
        call_sent_all(call);
}

/* Requests are answered in any order, but lists must be delivered in order, so they have one
 * request in flight. So has a search that waits for a server to recover. A search waits for a block
 * of the region only while it has a request in flight, so that others cannot starve it. */
static bool is_ready(const knnd_call *call)
{
    const struct search_call *search = search_of(call);
    bool one_by_one = search->query.output.kind == OUTPUT_LISTS || call_is_retrying(call);
    return call->request_count == 0 ||
           (!one_by_one && plan_allows_more(&search->planner, search->sent));
}

/* ---- Replies ---- */

/* Pins the first generation to answer, and fails the call at any other. Returns whether the reply
 * may be used. */
static bool pin_generation(knnd_call *call, uint64_t generation, bool is_streamed)
{
    search_of(call)->planner.index.is_streamed = is_streamed;
    call->client->saw_streamed = is_streamed;
    if (generation == 0)
        call_fail_bad_reply(call);
    else if (call->generation != 0 && call->generation != generation)
        call_fail(call, KNND_STALE, "index '%s' was replaced during the search",
                  query_of(call)->index);
    call->generation = generation;
    return call->status == KNND_PENDING;
}

static bool comes_next(const struct request *request, uint64_t first_row, size_t rows, bool more)
{
    size_t awaited = request->end_row - request->next_row;
    return first_row == query_row_number(query_of(request->call), request->next_row) &&
           (more ? rows <= awaited : rows == awaited);
}

/* Marks the request's next rows as answered, and returns the first of them. */
static size_t advance(struct request *request, size_t rows)
{
    if (rows > 0)
        retry_progress(request->call);
    request->next_row += rows;
    return request->next_row - rows;
}

static bool consume_piece(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    struct search_call *search = search_of(call);
    const knnd_query *query = query_of(call);
    const struct output *output = &query->output;
    if (reply->body_case != KNND__REPLY__BODY_NEIGHBOURS)
        return false;
    Knnd__Neighbours message = *reply->neighbours;
    int failure =
        message.shared.len > 0 ? region_resolve(region_of(call), request->room, &message) : 0;
    if (failure == ENOMEM)
        call_fail_no_memory(call);
    struct piece piece;
    if (failure != 0 || !piece_check(&piece, &message, query) ||
        !comes_next(request, message.first_row, piece.rows, reply->more) ||
        (message.continued && !reply->more))
        return false;
    if (!pin_generation(call, message.generation, message.streamed))
        return true;

    struct index_traits *index = &search->planner.index;
    if (index->dtype != 0 && index->dtype != piece.dtype)
        return false;
    index->dtype = piece.dtype;
    index->has_row_numbers |= message.ids.len > 0;

    /* Advance first, because a failure frees the request. */
    size_t first_row = advance(request, piece.rows - (message.continued ? 1 : 0));
    if (output_has_keys(output) && piece.dtype == KNND_F64 && output->dtype == KNND_F32)
        call_fail(call, KNND_INVALID, "index '%s' is float64, so its keys need KNND_F64",
                  query->index);
    else if (output->kind == OUTPUT_LISTS)
        return lists_deliver(call, output, &piece, &search->resume);
    else
        arrays_store(query, first_row, &piece);
    return true;
}

static bool consume_matches(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    size_t rows;
    if (reply->body_case != KNND__REPLY__BODY_MATCHES ||
        !matches_check(reply->matches, query_of(call), &rows) ||
        !comes_next(request, reply->matches->first_row, rows, reply->more))
        return false;
    if (pin_generation(call, reply->matches->generation, false))
        matches_store(reply->matches, query_of(call), advance(request, rows));
    return true;
}

static bool consume_pairs(knnd_call *call, const Knnd__Reply *reply)
{
    const knnd_query *query = query_of(call);
    if (reply->body_case != KNND__REPLY__BODY_PAIRS || reply->more ||
        reply->pairs->counts.len != (query->edge_count - 1) * sizeof(uint64_t))
        return false;
    if (pin_generation(call, reply->pairs->generation, reply->pairs->streamed))
        pairs_add(query, reply->pairs);
    return true;
}

static bool consume(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    switch (query_of(call)->output.kind) {
    case OUTPUT_PAIRS:
        return consume_pairs(call, reply);
    case OUTPUT_MATCHES:
        return consume_matches(call, request, reply);
    default:
        return consume_piece(call, request, reply);
    }
}

/* ---- Starting ---- */

knnd_call *knnd_start_search(knnd_client *client, const knnd_query *query)
{
    static const struct call_kind kind = {.size = sizeof(struct search_call),
                                          .is_ready = is_ready,
                                          .produce = produce,
                                          .consume = consume};
    knnd_call *call = call_new(client, &kind);
    if (call == NULL)
        return NULL;
    search_of(call)->query = *query;
    search_of(call)->planner =
        (struct planner){call, query_of(call), {.is_streamed = client->saw_streamed}};
    call->generation = query->generation;
    call->owner = owner_of(&client->owner, query->index);

    const char *error = query_error(query);
    if (error != NULL)
        call_fail(call, KNND_INVALID, "%s", error);
    else if (query_is_match(query))
        ragged_check(call, &query->ragged, query->rows);
    else if (query->source == SOURCE_POINTS && !dtype_is_real(query->dtype))
        call_fail(call, KNND_INVALID, "the dtype must be KNND_F32 or KNND_F64");
    else if (query->source == SOURCE_POINTS)
        array_check(call, query->dtype, query->points, query->rows, query->dimensions);
    if (call->status == KNND_PENDING)
        pairs_clear(query);
    client_send(client);
    return call;
}

knnd_status knnd_search(knnd_client *client, const knnd_query *query)
{
    return call_complete(client, knnd_start_search(client, query), NULL);
}
