/* Queries on the wire. Each kind has an encoder, which is its sink's write(); a decoder, which
 * makes its spec without copying an array; and a case in serve_query(). */
#include <stdlib.h>

#include "daemon/server/protobuf/codec.h"

static bool submit(struct call *call, const struct query *query, struct sink sink,
                   struct error *error)
{
    return request_query(call->session, query, sink, call->request->timeout_ms, error);
}

/* ---- Queries that are points ---- */

static struct point_spec decode_points(const Knnd__Query *query)
{
    bool is_self_join = query->source_case == KNND__QUERY__SOURCE_OWN_ROWS;
    bool has_coordinates = query->source_case == KNND__QUERY__SOURCE_COORDINATES;
    return (struct point_spec){
        .is_self_join = is_self_join,
        .own_rows = is_self_join ? query->own_rows : 0,
        .coordinates = has_coordinates ? bytes_from_wire(query->coordinates) : (struct bytes){0},
        .dtype = (enum dtype)query->dtype,
        .dimensions = query->dimensions,
        .first_row = query->first_row,
        .skip_invalid = query->skip_invalid,
        .unit = (enum unit)query->unit,
        .has_max_distance = query->reach_case == KNND__QUERY__REACH_MAX_DISTANCE,
        .max_distance = query->max_distance,
        .detail = (enum detail)query->detail,
        .with_keys = query->with_keys,
        .row_numbers = query->row_numbers,
    };
}

/* Moves the reply's arrays to the room, and sets a span for each; or does nothing unless all fit.
 * An array's `data` may be the filler. */
static bool share_arrays(struct room *room, Knnd__Neighbours *body,
                         const struct frame_filler *filler, struct wire_span spans[WIRE_ARRAYS])
{
    ProtobufCBinaryData *arrays[WIRE_ARRAYS] = {&body->counts, &body->ids, &body->labels,
                                                &body->distances, &body->keys};
    struct room rest = *room;
    void *places[WIRE_ARRAYS];
    for (size_t i = 0; i < WIRE_ARRAYS; i++) {
        bool is_there = arrays[i]->len > 0 && region_contains(room->region, arrays[i]->data);
        places[i] = is_there ? arrays[i]->data : room_take(&rest, arrays[i]->len);
        if (places[i] == NULL)
            return false;
    }

    room->next = rest.next;
    for (size_t i = 0; i < WIRE_ARRAYS; i++) {
        ProtobufCBinaryData array = *arrays[i];
        if (array.data == (const void *)filler)
            filler->fill(filler->source, places[i]);
        else if (array.len > 0 && array.data != places[i])
            memcpy(places[i], array.data, array.len);
        spans[i] =
            (struct wire_span){(size_t)((char *)places[i] - room->region->memory.bytes), array.len};
        room->region->all->carried += array.len;
        *arrays[i] = (ProtobufCBinaryData){0};
    }
    return true;
}

static void encode_neighbours(struct sink *sink, const void *any_result, bool more)
{
    const struct neighbours_result *result = any_result;
    const struct frame_filler distances = {distances_write, &result->distances};
    Knnd__Neighbours body = KNND__NEIGHBOURS__INIT;
    body.generation = result->generation;
    body.dtype = (Knnd__Dtype)result->dtype;
    body.first_row = result->first_row;
    body.counts = bytes_to_wire(result->counts);
    body.ids = bytes_to_wire(result->ids);
    body.labels = bytes_to_wire(result->labels);
    body.distances = bytes_to_wire((struct bytes){
        result->distances.converter ? &distances : result->distances.keys, result->distances.size});
    body.keys = bytes_to_wire(result->keys);
    body.continued = result->continued;
    body.streamed = result->streamed;

    struct wire_span spans[WIRE_ARRAYS];
    if (sink->room.region != NULL && share_arrays(&sink->room, &body, &distances, spans))
        body.shared = bytes_to_wire(bytes_of(spans, WIRE_ARRAYS, sizeof *spans));
    sink_pack(sink, more, KNND__REPLY__BODY_NEIGHBOURS, &body, &distances);
}

static void encode_pairs(struct sink *sink, const void *any_result, bool more)
{
    const struct pair_result *result = any_result;
    Knnd__Pairs body = KNND__PAIRS__INIT;
    body.generation = result->generation;
    body.counts = bytes_to_wire(result->bins.counts);
    body.below = result->bins.below;
    body.above = result->bins.above;
    body.streamed = result->streamed;
    sink_pack(sink, more, KNND__REPLY__BODY_PAIRS, &body, NULL);
}

/* Finds the coordinates and the room in the session's region, if the query has spans for them. */
static bool find_spans(struct session *session, const Knnd__Query *wire, struct point_spec *points,
                       struct room *room, struct error *error)
{
    if (wire->source_case == KNND__QUERY__SOURCE_SHARED_COORDINATES) {
        points->region = session->region;
        if (!session_find_input(session, span_from_wire(wire->shared_coordinates),
                                &points->coordinates, error))
            return false;
    }
    if (wire->room == NULL)
        return true;
    if (!session_find_room(session, span_from_wire(wire->room), room, error))
        return false;
    /* A search may still read its coordinates after it has written its first piece. */
    size_t first = points->region != NULL ? wire->shared_coordinates->offset : room->end;
    return MAX(first, room->next) >= MIN(first + points->coordinates.size, room->end) ||
           FAIL(error, ERROR_INVALID, "the room overlaps the coordinates");
}

static bool decode_query(struct call *call, struct error *error)
{
    const Knnd__Query *wire = call->request->query;
    struct point_spec points = decode_points(wire);
    struct sink sink = sink_of(call, encode_neighbours);
    if (!find_spans(call->session, wire, &points, &sink.room, error))
        return false;

    struct query query = {wire->name, call->owner, wire->generation,
                          .region = points.region != NULL ? points.region : sink.room.region};
    switch (wire->question_case) {
    case KNND__QUERY__QUESTION_EDGES:
        query.handler = &pair_handler;
        query.spec = &(struct pair_spec){points, bytes_from_wire(wire->edges)};
        return submit(call, &query, sink_of(call, encode_pairs), error);
    case KNND__QUERY__QUESTION_RADIUS:
        query.handler = &radius_handler;
        query.spec = &(struct radius_spec){points, .radius = wire->radius};
        return submit(call, &query, sink, error);
    case KNND__QUERY__QUESTION_RADII:
        query.handler = &radius_handler;
        query.spec =
            &(struct radius_spec){points, .has_radii = true, .radii = bytes_from_wire(wire->radii)};
        return submit(call, &query, sink, error);
    default:
        query.handler = &knn_handler;
        query.spec =
            &(struct knn_spec){points, wire->question_case == KNND__QUERY__QUESTION_K, wire->k};
        return submit(call, &query, sink, error);
    }
}

/* ---- Histograms ---- */

/* The room that is reserved counts each column's struct as an array. */
_Static_assert(sizeof(struct bin_counts) >= 32, "a Tally has at most 32 bytes beyond its counts");

static void encode_histogram(struct sink *sink, const void *any_result, bool more)
{
    const struct histogram_result *result = any_result;
    Knnd__Tally tallies[MAX_DIMENSIONS], *pointers[MAX_DIMENSIONS];
    for (size_t i = 0; i < result->column_count; i++) {
        knnd__tally__init(&tallies[i]);
        tallies[i].counts = bytes_to_wire(result->columns[i].counts);
        tallies[i].below = result->columns[i].below;
        tallies[i].above = result->columns[i].above;
        pointers[i] = &tallies[i];
    }
    Knnd__Tallies body = KNND__TALLIES__INIT;
    body.generation = result->generation;
    body.n_tallies = result->column_count;
    body.tallies = pointers;
    sink_pack(sink, more, KNND__REPLY__BODY_TALLIES, &body, NULL);
}

static bool decode_histogram(struct call *call, struct error *error)
{
    const Knnd__Histogram *histogram = call->request->histogram;
    struct column_bins *bins = malloc(histogram->n_bins * sizeof *bins +
                                      histogram->n_where * sizeof(struct column_range) + 1);
    if (bins == NULL)
        return error_no_memory(error);
    struct column_range *ranges = (struct column_range *)(bins + histogram->n_bins);
    for (size_t i = 0; i < histogram->n_bins; i++)
        bins[i] = (struct column_bins){histogram->bins[i]->column,
                                       bytes_from_wire(histogram->bins[i]->edges)};
    for (size_t i = 0; i < histogram->n_where; i++) {
        const Knnd__Range *range = histogram->where[i];
        ranges[i] = (struct column_range){range->column, range->low, range->high};
    }

    const struct histogram_spec spec = {histogram->n_bins, histogram->n_where, bins, ranges};
    const struct query query = {histogram->name, call->owner, histogram->generation,
                                &histogram_handler, .spec = &spec};
    bool ok = submit(call, &query, sink_of(call, encode_histogram), error);
    free(bins);
    return ok;
}

/* ---- Matches ---- */

static void encode_matches(struct sink *sink, const void *any_result, bool more)
{
    const struct match_result *result = any_result;
    Knnd__Matches body = KNND__MATCHES__INIT;
    body.generation = result->generation;
    body.first_row = result->first_row;
    body.counts = bytes_to_wire(result->counts);
    body.ids = bytes_to_wire(result->ids);
    body.labels = bytes_to_wire(result->labels);
    body.scores = bytes_to_wire(result->scores);
    body.distances = bytes_to_wire(result->distances);
    body.exact = bytes_to_wire(result->exact);
    sink_pack(sink, more, KNND__REPLY__BODY_MATCHES, &body, NULL);
}

static bool decode_match(struct call *call, struct error *error)
{
    const Knnd__Match *match = call->request->match;
    const struct match_spec spec = {
        .k = match->k,
        .candidates = match->candidates,
        .dtype = (enum dtype)match->dtype,
        .lengths = bytes_from_wire(match->lengths),
        .queries = bytes_from_wire(match->queries),
        .first_row = match->first_row,
        .row_numbers = match->row_numbers,
    };
    const struct query query = {match->name, call->owner, match->generation, &match_handler,
                                .spec = &spec};
    return submit(call, &query, sink_of(call, encode_matches), error);
}

/* ---- Every kind ---- */

bool serve_query(struct call *call, struct error *error)
{
    switch (call->request->body_case) {
    case KNND__REQUEST__BODY_HISTOGRAM:
        return decode_histogram(call, error);
    case KNND__REQUEST__BODY_MATCH:
        return decode_match(call, error);
    default:
        return decode_query(call, error);
    }
}