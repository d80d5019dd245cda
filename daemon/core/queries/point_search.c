#include "daemon/core/queries/queries.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/earth.h"
#include "daemon/core/queries/form.h"
#include "daemon/server/protobuf/fields.h"
#include "daemon/server/protobuf/reply.h"
#include <math.h>

static bool count_own_rows(struct queries *queries, const Knnd__Query *query, struct error *error)
{
    uint32_t available = queries->index->data.tree->rows;
    if (query->first_row > available || query->own_rows > available - query->first_row)
        return FAIL(error, ERROR_INVALID,
                    "index '%s' has %u rows, so not %u of them from row %" PRIu64,
                    queries->index->name, available, query->own_rows, query->first_row);
    queries->count = query->own_rows;
    return true;
}

static bool find_given(struct queries *queries, const Knnd__Query *query, struct input_rows *given,
                       struct error *error)
{
    const struct index *index = queries->index;
    uint32_t columns = space_columns(&index->data.space);
    bool has_any = query->source_case == KNND__QUERY__SOURCE_COORDINATES;
    ProtobufCBinaryData coordinates = has_any ? query->coordinates : (ProtobufCBinaryData){0};
    if (query->dimensions != columns)
        return FAIL(error, ERROR_INVALID, "the queries have %u dimensions, but index '%s' has %u",
                    query->dimensions, index->name, columns);
    if (!type_from_wire(query->dtype, &given->type, error) ||
        !rows_from_wire(&coordinates, columns * scalar_size(given->type), &given->count, error))
        return false;
    given->values = coordinates.data;
    queries->count = (uint32_t)given->count;
    return true;
}

bool queries_init(struct queries *queries, const struct index *index, const Knnd__Query *query,
                  struct input_rows *given, struct error *error)
{
    *queries = (struct queries){
        .index = index,
        .first_row = query->first_row,
        .are_own = query->source_case == KNND__QUERY__SOURCE_OWN_ROWS,
        .skip_invalid = query->skip_invalid,
    };
    *given = (struct input_rows){.first = query->first_row};
    return queries->are_own ? count_own_rows(queries, query, error)
                            : find_given(queries, query, given, error);
}

static size_t point_size(const struct queries *queries)
{
    return tree_row_size(&queries->index->data.tree->shape);
}

size_t queries_size(const struct queries *queries)
{
    size_t flag_size = queries->skip_invalid ? sizeof *queries->invalid : 0;
    return queries->are_own ? 0 : queries->count * (point_size(queries) + flag_size);
}

/* Marks that row as invalid, and stores or marks each that follows. */
static void skip_from(struct queries *queries, struct input_rows given, size_t row, char *room)
{
    const struct space *space = &queries->index->data.space;
    bool *invalid = memset(room + given.count * point_size(queries), 0, given.count);
    queries->invalid = invalid;
    while (row < given.count) {
        invalid[row++] = true;
        row += space_store(space, input_rows_after(given, space, row),
                           room + row * point_size(queries), NULL);
    }
}

bool queries_take(struct queries *queries, struct input_rows given, void *room, struct error *error)
{
    queries->points = room;
    size_t valid = space_store(&queries->index->data.space, given, room, error);
    if (valid == given.count)
        return true;
    if (queries->skip_invalid)
        skip_from(queries, given, valid, room);
    else
        error_wrap(error, "bad query");
    return queries->skip_invalid;
}

/* A walk searches for skipped queries too. It ends soon for a point of the tree, whereas zeros
 * would make it read every unit vector, as all are equally far from those. */
static void replace_skipped(const struct queries *queries, size_t first, size_t count, void *points)
{
    const struct tree *tree = queries->index->data.tree;
    size_t dimensions = tree->shape.dimensions;
    for (size_t i = 0; i < count; i++) {
        if (!queries_is_skipped(queries, first + i))
            continue;
        for (size_t j = 0; j < dimensions; j++)
            scalar_set(tree->shape.type, points, i * dimensions + j,
                       tree->shape.points > 0 ? tree_get(tree, 0, j) : 0);
    }
}

void queries_copy(const struct queries *queries, size_t first, size_t count, void *points)
{
    const struct tree *tree = queries->index->data.tree;
    if (queries->are_own)
        tree_read_rows(tree, queries->first_row + first, count, points);
    else
        memcpy(points, queries->points + first * point_size(queries), count * point_size(queries));
    if (queries->are_own ? tree->shape.points < tree->rows : queries->invalid != NULL)
        replace_skipped(queries, first, count, points);
}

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
        [KNND__UNIT__UNIT_KILOMETRES] = M_PI * EARTH_RADIUS / 1000,
        [KNND__UNIT__UNIT_METRES] = M_PI * EARTH_RADIUS,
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
