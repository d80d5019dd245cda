#include "daemon/server/protobuf/reply.h"

#include "base/text.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/server/protobuf/fields.h"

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
    device_set active = index_active_devices(index, default_op(&index->data));
    body->device_bytes = reservation_on_devices(&index->reservation);
    body->devices = (uint32_t)__builtin_popcount(active);
    body->chunks = placement->chunks;
    body->placement = placement_streams(placement, active) ? KNND__PLACEMENT__PLACEMENT_STREAMED
                      : body->devices < 2                  ? KNND__PLACEMENT__PLACEMENT_RESIDENT
                      : placement->chunks > 0              ? KNND__PLACEMENT__PLACEMENT_SPLIT
                                                           : KNND__PLACEMENT__PLACEMENT_REPLICATED;
}

static void describe_corpus(Knnd__Index *body, const struct corpus_shape *shape)
{
    body->dtype = content_to_wire(shape->type.content);
    body->dimensions = shape->type.columns;
    body->metric = KNND__METRIC__METRIC_MATCH;
    body->points = body->rows = shape->rows;
    body->gram = shape->type.gram;
    body->ignore_case = shape->type.ignore_case;
    body->keywords = shape->postings;
}

/* A widened index wraps its values in f64, but its histograms see them as in f32. */
static void round_extent(Knnd__Index *body, const struct space *space)
{
    for (size_t j = 0; space->is_widened && j < space->dimensions; j++) {
        body->lowest[j] = uncentred(SCALAR_F32, body->lowest[j], space_period(space, j));
        body->highest[j] = uncentred(SCALAR_F32, body->highest[j], space_period(space, j));
    }
}

/* The body has room for the extent. */
static void describe_points(Knnd__Index *body, const struct dataset *data)
{
    body->dtype = type_to_wire(data->space.type);
    body->dimensions = space_columns(&data->space);
    body->metric = metric_to_wire(data->space.metric);
    body->points = data->tree->shape.points;
    body->rows = data->tree->rows;
    body->n_box = data->periods != NULL ? body->dimensions : 0;
    body->box = data->periods;
    body->coordinate_unit = (char *)data->coordinate_unit;
    if (space_keeps_columns(&data->space) && body->points > 0) {
        boxes_extent(data->tree, body->lowest, body->highest);
        round_extent(body, &data->space);
        body->n_lowest = body->n_highest = body->dimensions;
    }
}

struct frame *reply_index(uint64_t id, bool more, const struct index *index)
{
    const struct dataset *data = &index->data;
    double lowest[MAX_DIMENSIONS], highest[MAX_DIMENSIONS];
    Knnd__Index body = KNND__INDEX__INIT;
    body.name = (char *)index->name;
    body.generation = data->generation;
    body.n_columns = data->column_count;
    body.columns = data->columns;
    body.labelled = data->is_labelled;
    body.temporary = owner_is_set(index->owner);
    body.lowest = lowest;
    body.highest = highest;
    describe_placement(&body, index);
    if (data->kind == &inverted_kind)
        describe_corpus(&body, &data->corpus->shape);
    else
        describe_points(&body, data);
    return reply_pack(id, more, KNND__REPLY__BODY_INDEX, &body);
}
