#include "daemon/service/reply.h"

#include "daemon/index/boxes.h"
#include "proto/text.h"

Knnd__Reply reply_envelope(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body)
{
    Knnd__Reply reply = KNND__REPLY__INIT;
    reply.id = id;
    reply.more = more;
    reply.body_case = which;
    reply.done = body; /* every member of the union is a pointer to a message */
    return reply;
}

struct frame *reply_pack(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body)
{
    Knnd__Reply reply = reply_envelope(id, more, which, body);
    return frame_pack(&reply.base);
}

struct frame *reply_done(uint64_t id)
{
    Knnd__Done done = KNND__DONE__INIT;
    return reply_pack(id, false, KNND__REPLY__BODY_DONE, &done);
}

struct frame *reply_error(uint64_t id, const struct error *error)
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

/* As it is now, without any devices that have failed. */
static void describe_placement(Knnd__Index *body, const struct index *index)
{
    const struct placement *placement = &index->placement;
    device_set servers = index_servers(index, ERRAND_WALK);
    body->device_bytes = claim_on_devices(&index->claim);
    body->devices = (uint32_t)__builtin_popcount(servers);
    body->chunks = placement->chunks;
    body->placement = placement_streams(placement, servers) ? KNND__PLACEMENT__PLACEMENT_STREAMED
                      : body->devices < 2                   ? KNND__PLACEMENT__PLACEMENT_RESIDENT
                      : placement->chunks > 0               ? KNND__PLACEMENT__PLACEMENT_SPLIT
                                                            : KNND__PLACEMENT__PLACEMENT_REPLICATED;
}

struct frame *reply_index(uint64_t id, bool more, const struct index *index)
{
    const struct tree *tree = index->data.tree;
    Knnd__Index body = KNND__INDEX__INIT;
    body.name = (char *)index->name;
    body.generation = index->data.generation;
    body.type = type_to_wire(tree->shape.type);
    body.dimensions = space_columns(&index->data.space);
    body.metric = (Knnd__Metric)index->data.space.metric;
    body.n_columns = index->data.column_count;
    body.columns = index->data.columns;
    body.points = tree->shape.points;
    body.rows = tree->rows;
    describe_placement(&body, index);
    body.n_box = index->data.periods != NULL ? body.dimensions : 0;
    body.box = index->data.periods;
    body.labelled = index->data.is_labelled;

    double lowest[MAX_DIMENSIONS], highest[MAX_DIMENSIONS];
    if (space_keeps_columns(&index->data.space) && tree->shape.points > 0) {
        boxes_extent(tree, lowest, highest);
        body.n_lowest = body.n_highest = body.dimensions;
        body.lowest = lowest;
        body.highest = highest;
    }
    return reply_pack(id, more, KNND__REPLY__BODY_INDEX, &body);
}

Knnd__Type type_to_wire(enum scalar type)
{
    return type == SCALAR_F32 ? KNND__TYPE__TYPE_F32 : KNND__TYPE__TYPE_F64;
}

bool type_from_wire(Knnd__Type wire, enum scalar *type, struct error *error)
{
    if (wire != KNND__TYPE__TYPE_F32 && wire != KNND__TYPE__TYPE_F64)
        return FAIL(error, ERROR_INVALID, "the type must be F32 or F64, not %d", (int)wire);
    *type = wire == KNND__TYPE__TYPE_F32 ? SCALAR_F32 : SCALAR_F64;
    return true;
}

bool rows_from_wire(const ProtobufCBinaryData *coordinates, size_t row_size, size_t *rows,
                    struct error *error)
{
    if (coordinates->len % row_size != 0)
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of coordinates are not whole rows of %zu bytes", coordinates->len,
                    row_size);
    *rows = coordinates->len / row_size;
    return true;
}
