/* Replies as frames. */
#include <stdlib.h>

#include "base/text.h"
#include "daemon/server/protobuf/codec.h"

/* More than a search's frame has beyond its arrays, which is at most 71 bytes. */
#define ENVELOPE_BYTES 96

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
    body.lowest = info.lowest;
    body.highest = info.highest;
    body.n_lowest = body.n_highest = info.has_bounds ? info.dimensions : 0;
    body.gram = info.gram;
    body.keywords = info.keywords;
    body.ignore_case = info.ignore_case;
    return reply_pack(id, more, KNND__REPLY__BODY_INDEX, &body);
}

struct frame *reply_reserve(size_t array_bytes, size_t *size)
{
    struct frame *frame = malloc(sizeof *frame + ENVELOPE_BYTES + array_bytes);
    *size = frame != NULL ? ENVELOPE_BYTES + array_bytes : 0;
    return frame;
}

void sink_pack(struct sink *sink, bool more, Knnd__Reply__BodyCase which, void *body,
               const struct frame_filler *filler)
{
    Knnd__Reply reply = envelope(sink->request_id, more, which, body);
    frame_pack_into(sink->frame, &reply.base, filler);
}
