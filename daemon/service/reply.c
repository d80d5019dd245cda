#include "daemon/service/reply.h"

#include <string.h>
#include <sys/param.h>

#include "proto/text.h"

static Knnd__Reply envelope(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body)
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
    Knnd__Reply reply = envelope(id, more, which, body);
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

struct frame *reply_index(uint64_t id, bool more, const struct index *index)
{
    const struct tree *tree = index->tree;
    Knnd__Index body = KNND__INDEX__INIT;
    body.name = (char *)index->name;
    body.generation = index->generation;
    body.type = type_to_wire(tree->shape.type);
    body.dimensions = tree->shape.dimensions;
    body.metric = KNND__METRIC__METRIC_EUCLIDEAN;
    body.n_columns = index->column_count;
    body.columns = index->columns;
    body.points = tree->shape.points;
    body.rows = tree->rows;
    body.device_bytes = index->device_bytes;
    return reply_pack(id, more, KNND__REPLY__BODY_INDEX, &body);
}

struct roots {
    struct frame_filler filler;
    enum scalar type;
    const char *keys;
};

/* By way of a block that stays in the cache, because a frame's arrays are not aligned. */
static void fill_roots(const struct frame_filler *filler, uint8_t *to, size_t size)
{
    const struct roots *roots = CONTAINER_OF(filler, struct roots, filler);
    union {
        float f32[1024];
        double f64[512];
    } block;
    for (size_t at = 0; at < size; at += sizeof block) {
        size_t part = MIN(size - at, sizeof block);
        keys_to_distances(roots->type, &block, roots->keys + at, part / scalar_size(roots->type));
        memcpy(to + at, &block, part);
    }
}

void reply_neighbours(struct frame *frame, uint64_t id, bool more, const struct piece *piece)
{
    enum scalar type = piece->index->tree->shape.type;
    size_t key_bytes = piece->results * scalar_size(type);
    struct roots roots = {{fill_roots}, type, piece->keys};

    Knnd__Neighbours body = KNND__NEIGHBOURS__INIT;
    body.generation = piece->index->generation;
    body.type = type_to_wire(type);
    body.first_row = piece->first_row;
    body.counts = (ProtobufCBinaryData){piece->rows * sizeof(uint32_t), (uint8_t *)piece->counts};
    body.ids = (ProtobufCBinaryData){piece->results * sizeof(uint32_t), (uint8_t *)piece->ids};
    body.distances = (ProtobufCBinaryData){key_bytes, (uint8_t *)&roots.filler};
    if (piece->with_keys)
        body.keys = (ProtobufCBinaryData){key_bytes, (uint8_t *)piece->keys};

    Knnd__Reply reply = envelope(id, more, KNND__REPLY__BODY_NEIGHBOURS, &body);
    frame_pack_into(frame, &reply.base, &roots.filler);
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
