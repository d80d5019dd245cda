#undef NDEBUG
#include "tests/fuzz/requests/fake_engine.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/index/histogram.h"
#include "daemon/index/kdtree/chunk.h"

/* The capacity is small, so that searches often go in slices. */
static const struct batch_size capacity = {
    .groups = 3, .queries = 200, .results = MAX_K + 1000, .query_bytes = 16 << 10};

/* What a batch takes of the budget, of which a result takes 1. */
#define BATCH_COST 2000

struct device_index {
    struct fake_engine *fake;
    const struct tree *tree; /* or else a corpus */
    const struct corpus *corpus;
    struct placement placement;
    device_set compiled[OP_COUNT];
    uint32_t count, ids[]; /* of its points, ascending */
};

static struct fake_engine *fake_of(struct engine *engine)
{
    return (struct fake_engine *)engine;
}

static bool probe(struct engine *engine, unsigned device, struct error *error)
{
    assert(device < engine->device_count);
    if (fake_of(engine)->failures[device] == 0)
        return true;
    fake_of(engine)->failures[device]--;
    return FAIL(error, ERROR_DEVICE, "the device failed");
}

/* ---- Indexes ---- */

/* Mostly by leaves, so that the same few sizes of device cut up an index of any kind. */
static uint64_t footprint(struct engine *engine, unsigned device, const struct tree_shape *shape)
{
    return shape->leaves * (UINT64_C(8) << 10) +
           (uint64_t)shape->tiles * (engine->devices[device].gpu ? 16 : 8);
}

/* The shape of the whole tree, or else of a cache entry. */
static struct tree_shape shape_held(const struct tree *tree, const struct placement *placement)
{
    return placement->chunks > 0 ? chunk_shape(&tree->shape, placement->chunk_leaves, 0)
                                 : tree->shape;
}

uint64_t fake_engine_bytes(const struct device_index *device_index, unsigned device)
{
    const struct placement *placement = &device_index->placement;
    if ((placement->devices & device_bit(device)) == 0)
        return 0;
    if (device_index->corpus != NULL)
        return device_index->corpus->shape.size;
    const struct tree_shape shape = shape_held(device_index->tree, placement);
    uint64_t each = footprint(&device_index->fake->engine, device, &shape);
    return placement->chunks == 0
               ? each
               : each * placement->cache_entries[device] +
                     chunk_top_tree_shape(&device_index->tree->shape, placement->chunk_leaves).size;
}

static bool prepare(struct engine *engine, unsigned device, const struct tree_shape *shape,
                    struct error *error)
{
    assert(engine->devices[device].has_f64 || shape->type == SCALAR_F32);
    for (int part = 0; part < TREE_PARTS; part++)
        assert(shape->part_size[part] <= engine->devices[device].largest_part);
    return probe(engine, device, error);
}

static bool upload_to(struct engine *engine, unsigned device, const struct dataset *data,
                      const struct placement *placement, struct error *error)
{
    if (data->kind == &inverted_kind) {
        assert(placement->chunks == 0);
        for (int part = 0; part < CORPUS_PARTS; part++)
            assert(data->corpus->shape.part_size[part] <= engine->devices[device].largest_part);
        return probe(engine, device, error);
    }
    assert(placement->chunks == 0 ||
           (placement->chunks == chunk_count(&data->tree->shape, placement->chunk_leaves) &&
            placement->cache_entries[device] >= 2));
    const struct tree_shape shape = shape_held(data->tree, placement);
    return prepare(engine, device, &shape, error);
}

static struct device_index *upload(struct engine *engine, const struct dataset *data,
                                   struct device_tree *built, const struct placement *placement,
                                   unsigned *failed_device, struct error *error)
{
    assert(built == NULL);
    assert((placement->devices & ~placement->standby) != 0);
    EACH_DEVICE (device, placement->devices) {
        if (!upload_to(engine, device, data, placement, error)) {
            *failed_device = device;
            return NULL;
        }
    }
    const struct dataset_shape shape = dataset_shape(data);
    struct device_index *device_index =
        calloc(1, sizeof *device_index + shape.rows * sizeof(uint32_t));
    assert(device_index != NULL);
    *device_index =
        (struct device_index){fake_of(engine), data->tree, data->corpus, .placement = *placement};
    device_index->compiled[default_op(data)->id] = placement->devices;
    for (uint32_t row = 0; row < shape.rows; row++) {
        if (shape.kind == &inverted_kind || tree_has_row(data->tree, row))
            device_index->ids[device_index->count++] = row;
    }
    assert(device_index->count == shape.points);
    device_index->fake->device_indexes++;
    return device_index;
}

static void release(struct device_index *device_index)
{
    /* Its data must still be there. */
    assert(device_index->count == (device_index->tree ? device_index->tree->shape.points
                                                      : device_index->corpus->shape.rows));
    device_index->fake->device_indexes--;
    free(device_index);
}

static bool compile_op(struct engine *engine, unsigned device, struct device_index *device_index,
                       const struct op *op, struct error *error)
{
    assert((device_index->placement.devices & device_bit(device)) != 0 &&
           device_index->tree != NULL);
    if (!probe(engine, device, error))
        return false;
    device_index->compiled[op->id] |= device_bit(device);
    return true;
}

static device_set compiled(const struct device_index *device_index, const struct op *op)
{
    return device_index->compiled[op->id];
}

/* ---- Batches ---- */

/* The bits of a point's key. Four neighbours at a time are tied. */
static uint64_t key_of(const struct device_index *device_index, uint32_t id)
{
    const struct tree_shape *shape = &device_index->tree->shape;
    const struct key_converter converter = {
        shape->type, .metric = shape->norm == NORM_DOT ? METRIC_DOT : METRIC_EUCLIDEAN};
    return key_bits(&converter, (id >> 2) / 8192.0);
}

/* How many points come before this (key, id). */
static uint32_t rank_of(const struct device_index *device_index, uint64_t key, uint64_t id)
{
    const struct tree_shape *shape = &device_index->tree->shape;
    assert(shape->norm == NORM_DOT || key < scalar_bits(shape->type, INFINITY));

    uint32_t low = 0;
    for (uint32_t high = device_index->count; low < high;) {
        uint32_t middle = low + (high - low) / 2, other = device_index->ids[middle];
        if (key_of(device_index, other) < key || (key_of(device_index, other) == key && other < id))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_point(const struct device_index *device_index, uint32_t id)
{
    assert(id == NO_ID || id < device_index->tree->rows);
    return id != NO_ID && tree_has_row(device_index->tree, id);
}

static void answer(struct batch *batch, const struct device_index *device_index, uint32_t query,
                   struct key_range key_range)
{
    assert(key_range.first_result + key_range.results <= batch->used.results);
    size_t key_size = scalar_size(device_index->tree->shape.type);
    uint32_t first = rank_of(device_index, key_range.first_key, key_range.first_id);
    uint32_t end =
        MAX(rank_of(device_index, key_range.last_key, (uint64_t)key_range.last_id + 1), first);
    bool has_own = has_point(device_index, key_range.excluded_id);
    uint32_t count = end - first -
                     (has_own && first < end && device_index->ids[first] <= key_range.excluded_id &&
                      key_range.excluded_id <= device_index->ids[end - 1]);

    if (batch->op == &pair_count_op && key_range.first_key <= key_range.last_key) {
        batch->totals[key_range.first_result + query % key_range.results] +=
            device_index->count - has_own;
    } else if (batch->op == &range_count_op) {
        assert(key_range.results == 1);
        batch->counts[key_range.first_result] = count;
    } else if (batch->op == &range_list_op && (count == 0 || count > key_range.results)) {
        if (key_range.results > 0)
            memcpy((char *)batch->keys + key_range.first_result * key_size, &(uint64_t){count},
                   key_size);
    } else if (batch->op != &pair_count_op) {
        uint32_t at = key_range.first_result, last = at + MIN(key_range.results, count);
        for (const uint32_t *id = device_index->ids + first; at < last; id++) {
            batch->ids[at] = *id;
            memcpy((char *)batch->keys + at * key_size, &(uint64_t){key_of(device_index, *id)},
                   key_size);
            at += *id != key_range.excluded_id;
        }
    }
}

static void answer_histograms(struct batch *batch, const struct tree_shape *shape)
{
    const char *next = batch->queries;
    for (const struct query_group *group = batch->groups;
         group < batch->groups + batch->used.groups; group++) {
        const struct histogram_query *query = (const void *)next;
        uint32_t result = group->first_result;
        for (uint32_t i = 0; i < query->bin_specs; i++) {
            const struct bin_spec *bin_spec = &histogram_bin_specs(query)[i];
            assert(bin_spec->column < shape->dimensions && bin_spec->results > SPARE_RESULTS);
            for (uint32_t place = 0; place < bin_spec->results; place++, result++) {
                assert(place == 0 || batch->edges[result - 1] <= batch->edges[result]);
                batch->totals[result] = fake_engine_total(bin_spec->column, place);
            }
        }
        assert(result == group->first_result + group->k);
        next += histogram_query_size(query);
    }
    assert(next == (char *)batch->queries + batch->used.query_bytes);
}

static void answer_matches(struct batch *batch, const struct corpus_shape *shape)
{
    const struct match_item *items = batch->queries, *item = items;
    assert(batch->used.queries <=
           match_op.max_queries(&capacity,
                                &(struct dataset){.corpus = &(struct corpus){.shape = *shape}}));
    for (const struct key_range *key_range = batch->key_ranges;
         key_range < batch->key_ranges + batch->used.queries; key_range++) {
        uint32_t highest = 0;
        for (; item < items + key_range->end_item; item++) {
            assert(item->column < shape->type.columns && item->low <= item->high);
            assert(item->weight >= 1 && item->weight <= MAX_WEIGHT);
            highest += item->weight;
        }
        assert(key_range->first_key == SCORE_OF(highest));
        assert(key_range->first_result + key_range->results <= batch->used.results);
        for (uint32_t row = 0; highest > 0 && row < MIN(key_range->results, shape->rows); row++) {
            batch->ids[key_range->first_result + row] = row;
            batch->counts[key_range->first_result + row] = SCORE_OF(highest);
        }
    }
    assert((const char *)item == (char *)batch->queries + batch->used.query_bytes);
}

static void check_batch(const struct batch *batch, const struct device_index *device_index)
{
    const struct batch_size *used = &batch->used;
    assert(used->groups > 0 && used->groups <= capacity.groups &&
           used->queries <= capacity.queries);
    assert(used->results <= most_results(&capacity, batch->op));
    assert((batch->op == &match_op) == (device_index->corpus != NULL));
    if (!op_has(batch->op, IN_POINTS))
        return;
    const struct tree_shape *shape = &device_index->tree->shape;
    size_t values = (size_t)used->queries * shape->dimensions;
    assert(used->query_bytes == values * scalar_size(shape->type));
    assert(scalar_find_invalid(shape->type, shape->type, batch->queries, values) == values);
}

static void check_devices(const struct batch_run *run, const struct op *op)
{
    const struct device_index *device_index = run->device_index;
    device_set active = run->active, standby = device_index->placement.standby;
    device_set alive = device_index->fake->monitor->alive;
    assert((active & device_bit(run->device)) != 0);
    assert((active & ~(device_index->placement.devices & device_index->compiled[op->id])) == 0);
    assert((active & standby) == 0 || (active & ~standby) == 0);
    assert((active & ~alive) == 0 || alive == 0);
}

static struct batch *batch_for(struct engine *engine, unsigned device, unsigned slot,
                               const struct device_index *device_index)
{
    assert((device_index->placement.devices & device_bit(device)) != 0 && slot < ENGINE_SLOTS);
    return fake_of(engine)->batches[device][slot];
}

/* Takes the batch to each device that has a part in it. */
static bool visit_devices(struct fake_engine *fake, struct batch_run *run, struct error *error)
{
    const struct placement *placement = &run->device_index->placement;
    EACH_DEVICE (device, placement->chunks > 0 ? run->active : device_bit(run->device)) {
        run->current = device;
        fake->on_batch(device);
        fake->failures[device] += fake->budget < 0 && fake->failures[device] == 0;
        if (!probe(&fake->engine, device, error)) {
            device_set others =
                placement->devices & monitor_healthy(fake->monitor) & ~device_bit(device);
            if (++fake->failed_batches < 2 * fake->engine.device_count && others != 0)
                error_set(error, ERROR_DEVICE, AVOIDABLE_FAILURE);
            return false;
        }
        run->slices += fake->budget % 2 == 0; /* now and then, so that some are preempted */
        if (!run->heartbeat(run, error))
            return false;
    }
    return true;
}

static bool run_batch(struct engine *engine, struct batch_run *run, struct error *error)
{
    struct fake_engine *fake = fake_of(engine);
    const struct device_index *device_index = run->device_index;
    struct batch *batch = fake->batches[run->device][run->slot];
    check_devices(run, batch->op);
    bool ok = visit_devices(fake, run, error);
    check_batch(batch, device_index);
    fake->budget -= BATCH_COST + batch->used.results;
    if (!ok) {
        memset(batch->totals, 0x5a, batch->used.results * sizeof *batch->totals);
        memset(batch->ids, 0x5a, batch->used.results * sizeof *batch->ids);
        return false;
    }

    memset(batch->totals, 0, batch->used.results * sizeof *batch->totals);
    memset(batch->ids, 0xff, batch->used.results * sizeof *batch->ids);
    if (batch->op == &histogram_op) {
        answer_histograms(batch, &device_index->tree->shape);
        return true;
    }
    if (batch->op == &match_op) {
        answer_matches(batch, &device_index->corpus->shape);
        return true;
    }
    const struct query_group *group = batch->groups, *last = group + batch->used.groups - 1;
    for (uint32_t query = 0; query < batch->used.queries; query++) {
        group += group < last && query == group[1].first_query;
        uint32_t nth = query - group->first_query;
        uint32_t own = group->first_excluded == NO_ID ? NO_ID : group->first_excluded + nth;
        struct key_range range = batch->key_ranges[query];
        if (batch->op == &knn_op)
            key_range_set(&range, group->max_key, own, group->first_result + nth * group->k,
                          group->k);
        answer(batch, device_index, query, range);
    }
    return true;
}

/* Each array has an allocation to itself, so that ASan guards its ends. */
static struct batch *create_batch(void)
{
    struct batch *batch = calloc(1, sizeof *batch);
    assert(batch != NULL);
    batch->capacity = capacity;
    batch->groups = calloc(capacity.groups, sizeof *batch->groups);
    batch->queries = calloc(capacity.query_bytes, 1);
    batch->key_ranges = calloc(capacity.queries, sizeof *batch->key_ranges);
    batch->edges = calloc(most_results(&capacity, &histogram_op), sizeof *batch->edges);
    batch->totals = calloc(capacity.results, sizeof *batch->totals);
    batch->ids = calloc(capacity.results, sizeof *batch->ids);
    return batch;
}

void fake_engine_init(struct fake_engine *fake, unsigned devices, void (*on_batch)(unsigned device))
{
    *fake = (struct fake_engine){.on_batch = on_batch};
    fake->engine = (struct engine){
        .name = "a \"fake\"",
        .device_count = devices,
        .footprint = footprint,
        .prepare = prepare,
        .upload = upload,
        .release = release,
        .compile_op = compile_op,
        .compiled = compiled,
        .batch_for = batch_for,
        .run = run_batch,
        .probe = probe,
    };
    for (unsigned nth = 0; nth < devices * ENGINE_SLOTS; nth++)
        fake->batches[nth / ENGINE_SLOTS][nth % ENGINE_SLOTS] = create_batch();
}
