#include "daemon/core/queries/point_search.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/earth.h"

/* Distances cost about the same if they differ by less than one of this many steps of a doubling.
 */
#define STEPS_PER_DOUBLING 4

static size_t point_size(const struct index *index)
{
    return tree_row_size(&index->data.tree->shape);
}

/* ---- The format ---- */

static bool has_ids(const struct point_search *self)
{
    return self->detail == DETAIL_FULL || self->detail == DETAIL_IDS;
}

static bool has_distances(const struct point_search *self)
{
    return self->detail == DETAIL_FULL || self->detail == DETAIL_KTH;
}

static bool set_unit(struct point_search *self, enum unit unit, struct error *error)
{
    static const double half_turns[] = {
        [UNIT_UNSPECIFIED] = DEGREES,
        [UNIT_DEGREES] = DEGREES,
        [UNIT_ARCMINUTES] = DEGREES * 60,
        [UNIT_ARCSECONDS] = DEGREES * 3600,
        [UNIT_KILOMETRES] = M_PI * EARTH_RADIUS / 1000,
        [UNIT_METRES] = M_PI * EARTH_RADIUS,
    };
    if ((unsigned)unit >= sizeof half_turns / sizeof *half_turns)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know unit %d", (int)unit);
    if (unit != UNIT_UNSPECIFIED && self->converter.metric != METRIC_SPHERE)
        return FAIL(error, ERROR_INVALID,
                    "a unit is only for the sphere metric, and that of index '%s' is %s",
                    self->search.item.index->name, metric_name(self->converter.metric));
    self->converter.half_turn = half_turns[unit];
    return true;
}

static bool set_format(struct point_search *self, const struct point_spec *spec,
                       struct error *error)
{
    const struct dataset *data = &self->search.item.index->data;
    self->converter = key_converter_for(&data->space);
    self->detail = spec->detail;
    self->with_keys = spec->with_keys;
    self->with_labels = data->is_labelled && !spec->row_numbers;
    if ((unsigned)spec->detail > DETAIL_KTH)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know detail %d",
                    (int)spec->detail);
    if (self->with_keys && !has_distances(self))
        return FAIL(error, ERROR_INVALID, "keys come only with distances");
    return set_unit(self, spec->unit, error);
}

/* ---- The queries ---- */

bool check_distance(double value, const char *what, struct error *error)
{
    return value >= 0 || FAIL(error, ERROR_INVALID, "%s must be 0 or more, not %g", what, value);
}

void point_search_set_workload(struct point_search *self, double distance)
{
    double rounded = exp2(ceil(log2(distance) * STEPS_PER_DOUBLING) / STEPS_PER_DOUBLING);
    self->search.item.group.max_key = largest_key_within(&self->converter, rounded);
}

static bool find_rows(const struct index *index, const struct point_spec *spec,
                      struct input_rows *rows, struct error *error)
{
    uint32_t columns = space_columns(&index->data.space);
    if (spec->dimensions != columns)
        return FAIL(error, ERROR_INVALID, "the queries have %u dimensions, but index '%s' has %u",
                    spec->dimensions, index->name, columns);
    *rows = (struct input_rows){.values = spec->coordinates.data, .first = spec->first_row};
    return dtype_to_scalar(spec->dtype, &rows->type, error) &&
           count_rows(spec->coordinates, columns * scalar_size(rows->type), &rows->count, error);
}

bool point_search_check(const struct index *index, const struct point_spec *spec, size_t *room,
                        struct error *error)
{
    if (spec->is_self_join) {
        uint32_t available = index->data.tree->rows;
        return (spec->first_row <= available && spec->own_rows <= available - spec->first_row) ||
               FAIL(error, ERROR_INVALID,
                    "index '%s' has %u rows, so not %u of them from row %" PRIu64, index->name,
                    available, spec->own_rows, spec->first_row);
    }
    struct input_rows rows;
    if (!find_rows(index, spec, &rows, error))
        return false;
    *room = rows.count * (point_size(index) + (spec->skip_invalid ? sizeof(bool) : 0));
    return true;
}

bool point_search_check_without_k(const struct index *index, const void *spec, size_t *room,
                                  struct error *error)
{
    const struct point_spec *points = spec;
    if (points->has_max_distance)
        return FAIL(error, ERROR_INVALID, "a maximum distance goes only with k");
    if (points->detail == DETAIL_KTH)
        return FAIL(error, ERROR_INVALID, "the k-th distance goes only with k");
    return point_search_check(index, points, room, error);
}

/* Stores the rows in the room behind the handler's struct, and behind them any flags. */
static bool store_rows(struct point_search *self, struct input_rows rows, struct error *error)
{
    const struct index *index = self->search.item.index;
    const struct space *space = &index->data.space;
    char *room = (char *)self + self->search.handler->size;
    self->points = room;
    size_t row = space_store(space, rows, room, error);
    if (row == rows.count)
        return true;
    if (!self->skip_invalid)
        return FAIL_IN(error, "bad query");

    bool *invalid = memset(room + rows.count * point_size(index), 0, rows.count);
    self->invalid = invalid;
    while (row < rows.count) {
        invalid[row++] = true;
        row += space_store(space, input_rows_after(rows, space, row),
                           room + row * point_size(index), NULL);
    }
    return true;
}

bool point_search_start(struct search *search, const struct point_spec *spec, struct error *error)
{
    struct point_search *self = point_search_of(search);
    self->is_self_join = spec->is_self_join;
    self->skip_invalid = spec->skip_invalid;
    if (!set_format(self, spec, error))
        return false;

    struct input_rows rows = {.count = spec->own_rows};
    if (!spec->is_self_join &&
        !(find_rows(search->item.index, spec, &rows, error) && store_rows(self, rows, error)))
        return false;
    search->first_row = spec->first_row;
    search->task.work = search->count = (uint32_t)rows.count;
    return true;
}

/* Bulk counts wait for this loop, so it reads nothing that its stores could alias. */
static void set_key_ranges(const struct point_search *self, struct batch *batch, uint64_t max_key)
{
    const struct work_item *item = &self->search.item;
    struct key_range *ranges = batch->key_ranges + item->slice.first_query;
    uint32_t queries = item->slice.queries, k = item->group.k, result = item->slice.first_result;
    uint32_t own = query_excluded_id(self, self->search.answered), own_step = self->is_self_join;
    uint32_t result_step = item->op->output == OUT_TOTALS ? 0 : k;
    for (uint32_t i = 0; i < queries; i++, own += own_step, result += result_step)
        key_range_set(&ranges[i], max_key, own, result, k);
    batch->has_self_join |= self->is_self_join;
}

/* Empties the ranges of skipped queries. The k-NN op has none, and searches for them too. It ends
 * soon for a point of the tree, whereas zeros would make it read every unit vector, as all are
 * equally far from those. */
static void replace_skipped(const struct point_search *self, struct batch *batch)
{
    const struct work_item *item = &self->search.item;
    const struct tree *tree = item->index->data.tree;
    size_t dimensions = tree->shape.dimensions;
    for (size_t i = 0; i < item->slice.queries; i++) {
        if (!query_is_skipped(self, self->search.answered + i))
            continue;
        if (op_has(item->op, IN_KEY_RANGES))
            key_range_make_empty(&batch->key_ranges[item->slice.first_query + i]);
        for (size_t j = 0; j < dimensions; j++)
            scalar_set(tree->shape.type, item->slice.input, i * dimensions + j,
                       tree->shape.points > 0 ? tree_get(tree, 0, j) : 0);
    }
}

void point_search_fill(struct search *search, struct batch *batch, uint64_t max_key)
{
    const struct point_search *self = point_search_of(search);
    const struct work_item *item = &search->item;
    const struct tree *tree = item->index->data.tree;
    size_t size = point_size(item->index);
    if (self->is_self_join)
        tree_read_rows(tree, search->first_row + search->answered, item->slice.queries,
                       item->slice.input);
    else
        memcpy(item->slice.input, self->points + search->answered * size,
               item->slice.queries * size);
    if (op_has(item->op, IN_KEY_RANGES))
        set_key_ranges(self, batch, max_key);
    if (self->is_self_join ? tree->shape.points < tree->rows : self->invalid != NULL)
        replace_skipped(self, batch);
}

/* ---- Replies of neighbours ---- */

size_t neighbours_size(const struct point_search *self, size_t queries, size_t neighbours)
{
    size_t distance = scalar_size(self->converter.type) * (self->with_keys ? 2 : 1);
    if (self->detail == DETAIL_KTH)
        return queries * distance;
    size_t id = self->with_labels ? sizeof(int64_t) : sizeof(uint32_t);
    size_t neighbour = (has_ids(self) ? id : 0) + (has_distances(self) ? distance : 0);
    return queries * sizeof(uint32_t) + neighbours * neighbour;
}

struct neighbour_lists neighbours_in(const struct point_search *self, const struct batch *batch)
{
    size_t first = self->search.item.slice.first_result;
    return (struct neighbour_lists){
        .ids = batch->ids + first,
        .keys = (char *)batch->keys + first * scalar_size(self->converter.type),
    };
}

/* Converts by way of an aligned block that stays in the cache. */
void distances_write(const void *lazy, void *to)
{
    const struct lazy_distances *distances = lazy;
    union {
        float f32[1024];
        double f64[512];
    } block;
    for (size_t at = 0; at < distances->size; at += sizeof block) {
        size_t part = MIN(distances->size - at, sizeof block);
        keys_to_distances(distances->converter, &block, (const char *)distances->keys + at,
                          part / scalar_size(distances->converter->type));
        memcpy((char *)to + at, &block, part);
    }
}

void neighbours_reply(struct point_search *self, struct neighbour_lists lists,
                      struct neighbour_scratch *scratch)
{
    struct search *search = &self->search;
    const struct index *index = search->item.index;
    bool is_kth = self->detail == DETAIL_KTH;
    struct bytes keys = bytes_of(lists.keys, is_kth ? lists.rows : lists.results,
                                 scalar_size(self->converter.type));

    struct neighbours_result result = {
        .generation = index->data.generation,
        .first_row = search->first_row + search->answered,
        .dtype = dtype_of_scalar(self->converter.type),
        .counts = bytes_of(lists.counts, is_kth ? 0 : lists.rows, sizeof *lists.counts),
        .keys = self->with_keys ? keys : (struct bytes){0},
        .distances = {has_distances(self) ? keys.size : 0, &self->converter, keys.data},
        .continued = lists.continued,
        .streamed = index_is_streamed(index, default_op(&index->data)),
    };
    if (has_ids(self) && lists.results > 0) {
        if (self->with_labels)
            result.labels = search_labels(search, lists.ids, lists.results, scratch->labels);
        else
            result.ids = bytes_of(lists.ids, lists.results, sizeof *lists.ids);
    }
    search->answered += (uint32_t)lists.rows - lists.continued;
    search_reply(search, &result);
}

void neighbours_reply_empty(struct search *search)
{
    neighbours_reply(point_search_of(search), (struct neighbour_lists){0}, NULL);
}
