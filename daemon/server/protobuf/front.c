#include "daemon/server/protobuf/front.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "daemon/server/metrics.h"
#include "daemon/server/protobuf/codec.h"
#include "proto/wire.h"

/* More than a search's frame has beyond its arrays, which is at most 71 bytes. */
#define ENVELOPE_BYTES 96

/* ---- Replies. A frame is NULL if memory is short. ---- */

static Knnd__Reply envelope(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body)
{
    Knnd__Reply reply = KNND__REPLY__INIT;
    reply.id = id;
    reply.more = more;
    reply.body_case = which;
    reply.done = body; /* every member of the union is a pointer to a message */
    return reply;
}

static struct frame *reply_pack(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body)
{
    Knnd__Reply reply = envelope(id, more, which, body);
    return frame_pack(&reply.base);
}

static struct frame *reply_done(uint64_t id)
{
    Knnd__Done done = KNND__DONE__INIT;
    return reply_pack(id, false, KNND__REPLY__BODY_DONE, &done);
}

static struct frame *reply_error(uint64_t id, const struct error *error)
{
    static const struct {
        Knnd__Code code;
        bool retry;
    } on_wire[] = {
#define X(name, retry) [ERROR_##name] = {KNND__CODE__CODE_##name, retry},
        ERROR_CODES(X)
#undef X
    };
    struct error plain = *error;
    text_make_plain(plain.message);

    Knnd__Error body = KNND__ERROR__INIT;
    body.code = on_wire[error->code].code;
    body.retry = on_wire[error->code].retry;
    body.message = plain.message;
    return reply_pack(id, false, KNND__REPLY__BODY_ERROR, &body);
}

static struct frame *reply_index(uint64_t id, bool more, const struct index *index)
{
    struct index_info info;
    index_describe(index, &info);
    Knnd__Index body = KNND__INDEX__INIT;
    body.name = (char *)info.name;
    body.generation = info.generation;
    body.dtype = (Knnd__Dtype)info.dtype;
    body.metric = (Knnd__Metric)info.metric;
    body.dimensions = info.dimensions;
    body.points = info.points;
    body.rows = info.rows;
    body.columns = (char **)info.columns;
    body.n_columns = info.column_count;
    body.labelled = info.is_labelled;
    body.temporary = info.is_temporary;
    body.placement = (Knnd__Placement)info.placement;
    body.devices = info.devices;
    body.chunks = info.chunks;
    body.device_bytes = info.device_bytes;
    body.box = (double *)info.box;
    body.n_box = info.box != NULL ? info.dimensions : 0;
    body.coordinate_unit = (char *)info.coordinate_unit;
    body.flat = info.is_flat;
    body.lowest = info.lowest;
    body.highest = info.highest;
    body.n_lowest = body.n_highest = info.has_bounds ? info.dimensions : 0;
    body.gram = info.gram;
    body.keywords = info.keywords;
    body.ignore_case = info.ignore_case;
    return reply_pack(id, more, KNND__REPLY__BODY_INDEX, &body);
}

static struct frame *reply_reserve(struct room room, size_t array_bytes, size_t *size)
{
    size_t fixed = ENVELOPE_BYTES + (room.region ? WIRE_ARRAYS * sizeof(struct wire_span) : 0);
    bool is_shared = room_take(&room, array_bytes + (WIRE_ARRAYS - 1) * ROOM_ALIGNMENT) != NULL;
    struct frame *frame = malloc(sizeof *frame + fixed + (is_shared ? 0 : array_bytes));
    /* A task was admitted for a piece of the usual size, and a larger one lies in its room. */
    *size = frame != NULL ? fixed + (is_shared ? MIN(array_bytes, PIECE_BYTES) : array_bytes) : 0;
    return frame;
}

void sink_pack(struct sink *sink, bool more, Knnd__Reply__BodyCase which, void *body,
               const struct frame_filler *filler)
{
    Knnd__Reply reply = envelope(sink->request_id, more, which, body);
    frame_pack_into(sink->frame, &reply.base, filler);
}

const struct front protobuf_front = {.encode_error = reply_error, .reserve = reply_reserve};

static bool done(struct call *call)
{
    session_send(call->session, reply_done(call->request->id));
    return true;
}

/* ---- The connection ---- */

static bool hello(struct call *call, struct error *error)
{
    struct session *session = call->session;
    const Knnd__Hello *greeting = call->request->hello;
    if (greeting->protocol < WIRE_VERSION)
        return FAIL(error, ERROR_UNSUPPORTED, "this server speaks protocol version %d, not %u",
                    WIRE_VERSION, greeting->protocol);
    /* A token that a NUL cuts short must not pass for its first part. */
    bool is_whole = arena_find_nul(&greeting->base) == NULL;
    if (!request_hello(session, is_whole ? greeting->token : " ", error))
        return false;

    const struct core *core = session->context->core;
    Knnd__Welcome welcome = KNND__WELCOME__INIT;
    welcome.protocol = WIRE_VERSION;
    welcome.version = KNND_VERSION;
    welcome.device = (char *)core->engine->name;
    welcome.gpu = engine_has_gpu(core->engine);
    welcome.max_frame = session->max_frame;
    welcome.max_k = MAX_K;
    welcome.admin = session->role == ROLE_ADMIN;
    welcome.instance = core->catalogue.instance;
    welcome.max_region = session_max_region(session);
    session_send(session,
                 reply_pack(call->request->id, false, KNND__REPLY__BODY_WELCOME, &welcome));
    return true;
}

static bool share(struct call *call, struct error *error)
{
    const Knnd__Share *wire = call->request->share;
    uint8_t proof[WIRE_PROOF_SIZE];
    if (!request_share(call->session, wire->size, bytes_from_wire(wire->name), wire->peer, proof,
                       error))
        return false;
    Knnd__Region body = KNND__REGION__INIT;
    body.proof = (ProtobufCBinaryData){sizeof proof, proof};
    session_send(call->session,
                 reply_pack(call->request->id, false, KNND__REPLY__BODY_REGION, &body));
    return true;
}

static bool keep_alive(struct call *call, struct error *error)
{
    return request_keep_alive(call->session, call->owner, error) && done(call);
}

static bool cancel(struct call *call, struct error *error)
{
    (void)error;
    request_cancel(call->session, call->request->cancel->id);
    return done(call);
}

static bool stats(struct call *call, struct error *error)
{
    (void)error;
    struct loop_context *context = call->session->context;
    struct statistic statistics[MAX_STATISTICS];
    Knnd__Counter counters[MAX_STATISTICS], *pointers[MAX_STATISTICS];
    Knnd__Statistics body = KNND__STATISTICS__INIT;
    loop_context_flush(context);
    body.n_counters = statistics_read(context->core, statistics);
    body.counters = pointers;
    for (size_t i = 0; i < body.n_counters; i++) {
        knnd__counter__init(&counters[i]);
        counters[i].name = (char *)statistics[i].name;
        counters[i].value = statistics[i].value;
        pointers[i] = &counters[i];
    }
    session_send(call->session,
                 reply_pack(call->request->id, false, KNND__REPLY__BODY_STATISTICS, &body));
    return true;
}

/* ---- Indexes ---- */

static bool upload_begin(struct call *call, struct error *error)
{
    const Knnd__UploadBegin *begin = call->request->upload_begin;
    const struct upload_spec spec = {
        .name = begin->name,
        .owner = call->owner,
        .is_temporary = begin->temporary,
        .is_labelled = begin->labelled,
        .skip_invalid = begin->skip_invalid,
        .dtype = (enum dtype)begin->dtype,
        .metric = (enum metric_code)begin->metric,
        .dimensions = begin->dimensions,
        .expected_rows = begin->expected_rows,
        .columns = begin->columns,
        .column_count = begin->n_columns,
        .box = begin->box,
        .box_count = begin->n_box,
        .coordinate_unit = begin->coordinate_unit,
        .gram = begin->gram,
        .ignore_case = begin->ignore_case,
        .wants_tree = begin->tree,
    };
    return request_upload_begin(call->session, call->request->id, &spec, error) && done(call);
}

/* Puts the span, unless that is NULL, in place of an array of the piece. */
static bool find_shared(struct call *call, const Knnd__Span *span, struct bytes *array,
                        struct error *error)
{
    if (span != NULL && array->size > 0)
        return FAIL(error, ERROR_INVALID, "the piece has both an array and a span in its place");
    return span == NULL || session_find_input(call->session, span_from_wire(span), array, error);
}

static bool upload_piece(struct call *call, struct error *error)
{
    const Knnd__UploadPiece *wire = call->request->upload_piece;
    struct upload_piece piece = {
        .coordinates = bytes_from_wire(wire->coordinates),
        .labels = bytes_from_wire(wire->labels),
        .lengths = bytes_from_wire(wire->lengths),
        .columns = bytes_from_wire(wire->columns),
        .is_shared = wire->shared_coordinates != NULL || wire->shared_labels != NULL,
    };
    return find_shared(call, wire->shared_coordinates, &piece.coordinates, error) &&
           find_shared(call, wire->shared_labels, &piece.labels, error) &&
           request_upload_piece(call->session, wire->upload, &piece, error) && done(call);
}

static void encode_index(struct sink *sink, const void *index, bool more)
{
    sink->frame = reply_index(sink->request_id, more, index);
}

static bool upload_commit(struct call *call, struct error *error)
{
    return request_upload_commit(call->session, call->request->upload_commit->upload,
                                 sink_of(call, encode_index), call->request->timeout_ms, error);
}

static void encode_done(struct sink *sink, const void *nothing, bool more)
{
    (void)nothing, (void)more;
    sink->frame = reply_done(sink->request_id);
}

static bool drop(struct call *call, struct error *error)
{
    return request_drop(call->session, call->owner, call->request->drop->name,
                        sink_of(call, encode_done), error);
}

static void list_one(const struct index *index, void *context)
{
    const struct call *call = context;
    session_send(call->session, reply_index(call->request->id, true, index));
}

static bool list(struct call *call, struct error *error)
{
    (void)error;
    catalogue_each(&call->session->context->core->catalogue, call->owner, list_one, call);
    return done(call);
}

static bool info(struct call *call, struct error *error)
{
    struct index *index = catalogue_find(&call->session->context->core->catalogue, call->owner,
                                         call->request->info->name, error);
    if (index == NULL)
        return false;
    session_send(call->session, reply_index(call->request->id, false, index));
    index_release(index);
    return true;
}

/* ---- Routing ---- */

static bool nothing(struct call *call, struct error *error)
{
    (void)call;
    return FAIL(error, ERROR_INVALID, "the request asks for nothing");
}

static const struct route {
    /* Decodes the request, and replies or opens a task unless it fails. */
    bool (*serve)(struct call *call, struct error *error);
    enum request_kind kind;
} query_route = {serve_query, REQUEST_QUERY};

/* Any body without a row is a query. */
static const struct route routes[] = {
    [KNND__REQUEST__BODY__NOT_SET] = {nothing, REQUEST_OTHER},
    [KNND__REQUEST__BODY_HELLO] = {hello, REQUEST_HELLO},
    [KNND__REQUEST__BODY_SHARE] = {share, REQUEST_OTHER},
    [KNND__REQUEST__BODY_KEEP_ALIVE] = {keep_alive, REQUEST_OTHER},
    [KNND__REQUEST__BODY_CANCEL] = {cancel, REQUEST_OTHER},
    [KNND__REQUEST__BODY_STATS] = {stats, REQUEST_OTHER},
    [KNND__REQUEST__BODY_UPLOAD_BEGIN] = {upload_begin, REQUEST_UPLOAD},
    [KNND__REQUEST__BODY_UPLOAD_PIECE] = {upload_piece, REQUEST_UPLOAD},
    [KNND__REQUEST__BODY_UPLOAD_COMMIT] = {upload_commit, REQUEST_COMMIT},
    [KNND__REQUEST__BODY_DROP] = {drop, REQUEST_DROP},
    [KNND__REQUEST__BODY_LIST] = {list, REQUEST_OTHER},
    [KNND__REQUEST__BODY_INFO] = {info, REQUEST_OTHER},
};

/* Checks a message in an arena, and those inside it. Ignoring an option that a newer client set, or
 * the rest of a string after a NUL, could give the client a wrong answer. */
static bool check_fields(const ProtobufCMessage *message, struct error *error)
{
    const ProtobufCMessageDescriptor *descriptor = message->descriptor;
    if (message->n_unknown_fields > 0)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know field %u of %s",
                    message->unknown_fields[0].tag, descriptor->short_name);
    const char *name = arena_find_nul(message);
    if (name != NULL)
        return FAIL(error, ERROR_INVALID, "the field '%s' holds a NUL", name);

    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        size_t count = 0;
        const ProtobufCMessage *const *inner =
            field->type == PROTOBUF_C_TYPE_MESSAGE ? arena_values(message, field, &count) : NULL;
        while (count-- > 0) {
            if (!check_fields(*inner++, error))
                return false;
        }
    }
    return true;
}

static void refuse(struct session *session, const Knnd__Request *request, const struct error *error)
{
    if (request->body_case == KNND__REQUEST__BODY_UPLOAD_PIECE)
        session_discard_upload(session, request->upload_piece->upload);
    else if (request->body_case == KNND__REQUEST__BODY_UPLOAD_COMMIT)
        session_discard_upload(session, request->upload_commit->upload);
    session_send(session, reply_error(request->id, error));
}

/* Returns false if the request's error is the connection's too. */
static bool serve(struct session *session, const Knnd__Request *request, struct error *error)
{
    size_t body = request->body_case;
    bool has_row = body < sizeof routes / sizeof *routes && routes[body].serve != NULL;
    const struct route *route = has_row ? &routes[body] : &query_route;
    struct call call = {session, request, NO_OWNER};
    /* A greeting may come from a newer client, with fields that this server does not know. */
    bool is_hello = route->kind == REQUEST_HELLO;
    bool ok = (is_hello || (check_fields(&request->base, error) &&
                            owner_parse(bytes_from_wire(request->owner), &call.owner, error))) &&
              route->serve(&call, error);
    if (!ok || route->kind >= TASK_KINDS) /* a task that opened is counted when it ends */
        counter_add(
            &session->context->counters->outcomes[route->kind][ok ? ERROR_NONE : error->code], 1);
    /* A failed greeting ends the connection, or a stranger could fill the socket with refusals. */
    if (!ok && !is_hello)
        refuse(session, request, error);
    return ok || !is_hello;
}

static bool is_taken(struct session *session, uint64_t id)
{
    /* Most clients count up, and so never pay for the search. */
    bool is_new = id > session->highest_id;
    session->highest_id = MAX(session->highest_id, id);
    return !is_new && (session_find(&session->open, id) != NULL ||
                       session_find(&session->uploads, id) != NULL);
}

static bool follows_protocol(struct session *session, const struct arena *arena,
                             const Knnd__Request *request, struct error *error)
{
    if (request == NULL && arena->out_of_memory)
        return error_no_memory(error);
    if (request == NULL && arena->overspent)
        return FAIL(error, ERROR_PROTOCOL,
                    "malformed frame: it has far more fields than any request");
    if (request == NULL)
        return FAIL(error, ERROR_PROTOCOL, "malformed frame: it does not hold a knnd.Request");
    if (request->id == 0)
        return FAIL(error, ERROR_PROTOCOL, "a request needs an id other than 0");
    if (is_taken(session, request->id))
        return FAIL(error, ERROR_PROTOCOL,
                    "id %" PRIu64 " is that of a request or upload still open", request->id);
    if (session->role == ROLE_NONE && request->body_case != KNND__REQUEST__BODY_HELLO)
        return FAIL(error, ERROR_PROTOCOL, "the first request must be Hello");
    return true;
}

bool protobuf_receive(struct session *session, const uint8_t *message, size_t size,
                      struct error *error)
{
    struct arena *arena = &session->context->arena;
    const Knnd__Request *request =
        view_unpack(arena, &knnd__request__descriptor, &knnd__query__descriptor, message, size);
    counter_add(&session->context->counters->requests, 1);

    bool ok = follows_protocol(session, arena, request, error) && serve(session, request, error);
    if (arena->capacity > KEPT_BYTES)
        arena_clear(arena);
    return ok;
}
