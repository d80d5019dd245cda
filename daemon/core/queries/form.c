#include "daemon/core/queries/form.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/server/protobuf/fields.h"
#include "daemon/server/protobuf/reply.h"
#include "proto/wire.h"

static bool has_ids(const struct form *form)
{
    return form->detail == KNND__DETAIL__DETAIL_FULL || form->detail == KNND__DETAIL__DETAIL_IDS;
}

static bool is_kth(const struct form *form)
{
    return form->detail == KNND__DETAIL__DETAIL_KTH;
}

static bool has_distances(const struct form *form)
{
    return form->detail == KNND__DETAIL__DETAIL_FULL || is_kth(form);
}

static bool set_unit(struct form *form, Knnd__Unit unit, struct error *error)
{
    static const double half_turns[] = {
        [KNND__UNIT__UNIT_UNSPECIFIED] = DEGREES,
        [KNND__UNIT__UNIT_DEGREES] = DEGREES,
        [KNND__UNIT__UNIT_ARCMINUTES] = DEGREES * 60,
        [KNND__UNIT__UNIT_ARCSECONDS] = DEGREES * 3600,
        [KNND__UNIT__UNIT_KILOMETRES] = M_PI * WIRE_EARTH_RADIUS / 1000,
        [KNND__UNIT__UNIT_METRES] = M_PI * WIRE_EARTH_RADIUS,
    };
    if ((unsigned)unit >= sizeof half_turns / sizeof *half_turns)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know unit %d", (int)unit);
    if (unit != KNND__UNIT__UNIT_UNSPECIFIED && form->converter.metric != METRIC_SPHERE)
        return FAIL(error, ERROR_INVALID,
                    "a unit is only for the sphere metric, and that of index '%s' is %s",
                    form->index->name, metric_name(form->converter.metric));
    form->converter.half_turn = half_turns[unit];
    return true;
}

bool form_init(struct form *form, const struct index *index, const Knnd__Query *query,
               struct error *error)
{
    *form = (struct form){index, key_converter_for(&index->data.space), query->detail,
                          query->with_keys, index->data.is_labelled && !query->row_numbers};
    if ((unsigned)query->detail > KNND__DETAIL__DETAIL_KTH)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know detail %d",
                    (int)query->detail);
    if (form->with_keys && !has_distances(form))
        return FAIL(error, ERROR_INVALID, "keys come only with distances");
    return set_unit(form, query->unit, error);
}

size_t form_size(const struct form *form, size_t queries, size_t neighbours)
{
    size_t distance = scalar_size(form->converter.type) * (form->with_keys ? 2 : 1);
    if (is_kth(form))
        return queries * distance;
    size_t id = form->with_labels ? sizeof(int64_t) : sizeof(uint32_t);
    size_t neighbour = (has_ids(form) ? id : 0) + (has_distances(form) ? distance : 0);
    return queries * sizeof(uint32_t) + neighbours * neighbour;
}

struct distances {
    struct frame_filler filler;
    const struct key_converter *converter;
    const char *keys;
};

/* By way of a block that stays in the cache, because a frame's arrays are not aligned. */
static void fill_distances(const struct frame_filler *filler, uint8_t *to, size_t size)
{
    const struct distances *distances = CONTAINER_OF(filler, struct distances, filler);
    union {
        float f32[1024];
        double f64[512];
    } block;
    for (size_t at = 0; at < size; at += sizeof block) {
        size_t part = MIN(size - at, sizeof block);
        keys_to_distances(distances->converter, &block, distances->keys + at,
                          part / scalar_size(distances->converter->type));
        memcpy(to + at, &block, part);
    }
}

ProtobufCBinaryData form_labels(const struct index *index, const uint32_t *ids, size_t count,
                                struct scratch *scratch)
{
    for (size_t i = 0; i < count; i++)
        scratch->labels[i] = index->data.labels[ids[i]];
    return array_of(count > 0 ? scratch->labels : NULL, count, sizeof(int64_t));
}

void form_pack(const struct form *form, struct frame *frame, uint64_t id, bool more,
               const struct piece *piece, struct scratch *scratch)
{
    struct distances distances = {{fill_distances}, &form->converter, piece->keys};
    size_t keys = is_kth(form) ? piece->rows : piece->results;

    Knnd__Neighbours body = KNND__NEIGHBOURS__INIT;
    body.generation = form->index->data.generation;
    body.dtype = type_to_wire(form->converter.type);
    body.first_row = piece->first_row;
    body.continued = piece->continued;
    body.streamed = index_is_streamed(form->index, &knn_op);
    if (!is_kth(form))
        body.counts = array_of(piece->counts, piece->rows, sizeof(uint32_t));
    if (has_ids(form) && form->with_labels)
        body.labels = form_labels(form->index, piece->ids, piece->results, scratch);
    else if (has_ids(form))
        body.ids = array_of(piece->ids, piece->results, sizeof(uint32_t));
    if (has_distances(form))
        body.distances = array_of(&distances.filler, keys, scalar_size(form->converter.type));
    if (form->with_keys)
        body.keys = array_of(piece->keys, keys, scalar_size(form->converter.type));

    Knnd__Reply reply = reply_envelope(id, more, KNND__REPLY__BODY_NEIGHBOURS, &body);
    frame_pack_into(frame, &reply.base, &distances.filler);
}
