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

bool check_distance(const struct point_search *self, double value, const char *what,
                    struct error *error)
{
    if (self->converter.metric == METRIC_DOT)
        return !isnan(value) || FAIL(error, ERROR_INVALID, "%s must be a number, not NaN", what);
    return value >= 0 || FAIL(error, ERROR_INVALID, "%s must be 0 or more, not %g", what, value);
}

void point_search_set_workload(struct point_search *self, double distance)
{
    double rounded = exp2(ceil(log2(fabs(distance)) * STEPS_PER_DOUBLING) / STEPS_PER_DOUBLING);
    self->search.item.group.max_key =
        largest_key_within(&self->converter, copysign(rounded, distance));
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

/* Whether so many queries are worth a conversion, and all the index's devices can make it. */
static bool can_convert(const struct index *index, size_t queries)
{
    struct engine *engine = index_engine(index);
    device_set devices = index->placement.devices;
    return queries >= MAX(engine->devices[__builtin_ctz(devices)].min_converted, 1) &&
           engine->compiled(index->device_index, &convert_op) == devices;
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
    if (can_convert(index, rows.count))
        *room = MAX(*room, spec->coordinates.size);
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

/* Rows that must be copied anyway cost the host no more to check, unless it has arithmetic to do on
 * them. Skipping needs the host to know which rows are invalid. */
static bool take_rows(struct point_search *self, const struct point_spec *spec,
                      struct input_rows rows, struct error *error)
{
    const struct space *space = &self->search.item.index->data.space;
    bool borrows = spec->region != NULL && self->reads_rows_once;
    bool is_plain = space_keeps_columns(space) && space->periods == NULL;
    if (!self->converts || self->skip_invalid || (is_plain && !borrows))
        return store_rows(self, rows, error);
    self->given = rows;
    if (!borrows)
        self->given.values =
            memcpy((char *)self + self->search.handler->size, rows.values, spec->coordinates.size);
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
    if (!spec->is_self_join && !find_rows(search->item.index, spec, &rows, error))
        return false;
    self->converts = can_convert(search->item.index, rows.count);
    if (!spec->is_self_join && !take_rows(self, spec, rows, error))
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

static struct input_rows next_rows(const struct point_search *self)
{
    return input_rows_after(self->given, &self->search.item.index->data.space,
                            self->search.answered);
}

static void add_conversion(struct point_search *self, struct batch *batch)
{
    const struct search *search = &self->search;
    const struct work_item *item = &search->item;
    const struct space *space = &item->index->data.space;
    struct conversion *conversion = &self->conversion;
    conversion->first_query = item->slice.first_query;
    conversion->queries = item->slice.queries;
    conversion->first_result = item->slice.first_result;
    conversion->k = item->group.k;
    if (self->is_self_join) {
        conversion->source = ROWS_OWN;
        conversion->first_row = query_excluded_id(self, search->answered);
    } else if (self->given.values != NULL) {
        conversion->source = ROWS_GIVEN;
        conversion->rows = next_rows(self).values;
        conversion->rows_size =
            conversion->queries * scalar_size(self->given.type) * space_columns(space);
        conversion->row_format =
            (struct row_format){space->metric, self->given.type, space_given_type(space)};
    }
    struct region *region = search->region;
    if (region != NULL && (conversion->reply != NULL || region_contains(region, conversion->rows)))
        conversion->memory = &region->memory;
    if (conversion->source != ROWS_STORED || conversion->reply != NULL)
        batch_convert(batch, conversion);
}

void point_search_fill(struct search *search, struct batch *batch, uint64_t max_key)
{
    struct point_search *self = point_search_of(search);
    const struct work_item *item = &search->item;
    const struct tree *tree = item->index->data.tree;
    size_t size = point_size(item->index);
    if (self->converts)
        add_conversion(self, batch);
    if (self->is_self_join && !self->converts)
        tree_read_rows(tree, search->first_row + search->answered, item->slice.queries,
                       item->slice.input);
    else if (self->points != NULL)
        memcpy(item->slice.input, self->points + search->answered * size,
               item->slice.queries * size);
    if (op_has(item->op, IN_KEY_RANGES))
        set_key_ranges(self, batch, max_key);
    if (self->is_self_join ? tree->shape.points < tree->rows : self->invalid != NULL)
        replace_skipped(self, batch);
}

/* The host looks at that one row again, to say what is wrong with it. */
bool point_search_verify(struct search *search, struct error *error)
{
    const struct point_search *self = point_search_of(search);
    uint32_t nth = self->conversion.outcome.first_invalid;
    if (self->given.values == NULL || nth == NO_ID)
        return true;
    const struct space *space = &search->item.index->data.space;
    struct input_rows row = input_rows_after(next_rows(self), space, nth);
    row.count = 1;
    double point[MAX_DIMENSIONS];
    if (space_store(space, row, point, error) == 1)
        error_set(error, ERROR_INVALID, "row %" PRIu64 " was changed while it was read", row.first);
    return FAIL_IN(error, "bad query");
}

/* ---- Replies of neighbours ---- */

/* The bytes of each array in a piece of that many queries, with that many neighbours in all. */
static void measure_arrays(const struct point_search *self, size_t queries, size_t neighbours,
                           size_t sizes[REPLY_ARRAYS])
{
    bool is_kth = self->detail == DETAIL_KTH;
    size_t ids = has_ids(self) ? neighbours : 0;
    size_t reals = (is_kth ? queries : neighbours) * scalar_size(self->converter.type);
    sizes[REPLY_COUNTS] = is_kth ? 0 : queries * sizeof(uint32_t);
    sizes[REPLY_IDS] = self->with_labels ? 0 : ids * sizeof(uint32_t);
    sizes[REPLY_LABELS] = self->with_labels ? ids * sizeof(int64_t) : 0;
    sizes[REPLY_DISTANCES] = has_distances(self) ? reals : 0;
    sizes[REPLY_KEYS] = self->with_keys ? reals : 0;
}

size_t neighbours_size(const struct point_search *self, size_t queries, size_t neighbours)
{
    size_t sizes[REPLY_ARRAYS], size = 0;
    measure_arrays(self, queries, neighbours, sizes);
    for (enum reply_array array = 0; array < REPLY_ARRAYS; array++)
        size += sizes[array];
    return size;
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

/* Sets the rest of a result whose arrays are of so many rows, and replies with it. */
static void send_result(struct point_search *self, struct neighbours_result *result, size_t rows)
{
    struct search *search = &self->search;
    const struct index *index = search->item.index;
    result->generation = index->data.generation;
    result->first_row = search->first_row + search->answered;
    result->dtype = dtype_of_scalar(self->converter.type);
    result->streamed = index_is_streamed(index, default_op(&index->data));
    search->answered += (uint32_t)rows - result->continued;
    search_reply(search, result);
}

void neighbours_reply(struct point_search *self, struct neighbour_lists lists,
                      struct neighbour_scratch *scratch)
{
    bool is_kth = self->detail == DETAIL_KTH;
    size_t key_count = is_kth ? lists.rows : lists.results;
    keys_from_bits(&self->converter, lists.keys, key_count);
    struct bytes keys = bytes_of(lists.keys, key_count, scalar_size(self->converter.type));
    struct neighbours_result result = {
        .counts = bytes_of(lists.counts, is_kth ? 0 : lists.rows, sizeof *lists.counts),
        .keys = self->with_keys ? keys : (struct bytes){0},
        .distances = {has_distances(self) ? keys.size : 0, &self->converter, keys.data},
        .continued = lists.continued,
    };
    if (has_ids(self) && lists.results > 0) {
        if (self->with_labels)
            result.labels = search_labels(&self->search, lists.ids, lists.results, scratch->labels);
        else
            result.ids = bytes_of(lists.ids, lists.results, sizeof *lists.ids);
    }
    send_result(self, &result, lists.rows);
}

void neighbours_reply_empty(struct search *search)
{
    neighbours_reply(point_search_of(search), (struct neighbour_lists){0}, NULL);
}

/* ---- Replies that a device writes ---- */

_Static_assert(REPLY_ALIGNMENT == ROOM_ALIGNMENT, "a reply's arrays are aligned in their room");

/* A larger k leaves a batch too few queries to occupy the device. */
static bool converts_replies(const struct point_search *self)
{
    return self->converts && self->invalid == NULL && self->search.item.group.k <= MAX_KNN_K &&
           self->search.task.sink.room.region != NULL;
}

/* A piece in a room needs neither a frame nor a worker's scratch, and a client that has fewer
 * pieces to handle is faster. So a piece above PIECE_BYTES must fit its room. */
size_t neighbours_piece_limit(const struct point_search *self)
{
    const struct room *room = &self->search.task.sink.room;
    size_t padding = (REPLY_ARRAYS + 1) * ROOM_ALIGNMENT;
    size_t left = converts_replies(self) ? MIN(room->end - room->next, MAX_REPLY_SIZE) : 0;
    return MAX(left, PIECE_BYTES + padding) - padding;
}

/* It takes nothing from the room yet, as the step may have to be filled again. */
void neighbours_convert(struct point_search *self)
{
    const struct work_item *item = &self->search.item;
    struct conversion *conversion = &self->conversion;
    struct room room = self->search.task.sink.room;
    if (!converts_replies(self))
        return;
    size_t sizes[REPLY_ARRAYS];
    measure_arrays(self, item->slice.queries, work_item_results(item, item->slice.queries), sizes);
    conversion_place_reply(conversion, &self->converter, sizes);
    conversion->reply = room_take(&room, conversion->reply_size);
}

void neighbours_reply_converted(struct point_search *self)
{
    const struct conversion *conversion = &self->conversion;
    const char *reply = room_take(&self->search.task.sink.room, conversion->reply_size);
    size_t sizes[REPLY_ARRAYS];
    struct bytes arrays[REPLY_ARRAYS] = {0};
    measure_arrays(self, conversion->queries, conversion->outcome.neighbours, sizes);
    for (enum reply_array array = 0; array < REPLY_ARRAYS; array++) {
        if (sizes[array] > 0)
            arrays[array] =
                (struct bytes){reply + conversion->reply_format.starts[array], sizes[array]};
    }
    struct neighbours_result result = {
        .counts = arrays[REPLY_COUNTS],
        .ids = arrays[REPLY_IDS],
        .labels = arrays[REPLY_LABELS],
        .keys = arrays[REPLY_KEYS],
        .distances = {arrays[REPLY_DISTANCES].size, NULL, arrays[REPLY_DISTANCES].data},
    };
    send_result(self, &result, conversion->queries);
}
