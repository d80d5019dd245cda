#undef NDEBUG
#include "tests/fuzz/requests/dummy.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/index/bin_spec.h"
#include "daemon/index/chunk.h"

/* Small, so that searches often go in slices. */
static const struct batch_size capacity = {
    .asks = 3, .queries = 200, .results = MAX_K + 1000, .query_bytes = 16 << 10};

/* In fuel, of which a result takes 1. */
#define BATCH_COST 2000

struct holding {
    struct dummy *dummy;
    const struct tree *tree; /* or else a corpus */
    const struct corpus *corpus;
    struct placement placement;
    device_set equipped[ERRANDS];
    uint32_t count, ids[]; /* of its points, ascending */
};

static struct dummy *dummy_of(struct engine *engine)
{
    return (struct dummy *)engine;
}

static bool probe(struct engine *engine, unsigned device, struct error *error)
{
    assert(device < engine->device_count);
    if (dummy_of(engine)->failures[device] == 0)
        return true;
    dummy_of(engine)->failures[device]--;
    return FAIL(error, ERROR_DEVICE, "the device failed");
}

/* ---- Holdings ---- */

/* Mostly by leaves, so that the same few sizes of device cut up an index of any kind. */
static uint64_t footprint(struct engine *engine, unsigned device, const struct tree_shape *shape)
{
    return shape->leaves * (UINT64_C(8) << 10) +
           (uint64_t)shape->tiles * (engine->devices[device].gpu ? 16 : 8);
}

/* Of the whole tree, or else of a berth. */
static struct tree_shape shape_held(const struct tree *tree, const struct placement *placement)
{
    return placement->chunks > 0 ? chunk_shape(&tree->shape, placement->chunk_leaves, 0)
                                 : tree->shape;
}

uint64_t dummy_bytes(const struct holding *holding, unsigned device)
{
    const struct placement *placement = &holding->placement;
    if ((placement->devices & device_bit(device)) == 0)
        return 0;
    if (holding->corpus != NULL)
        return holding->corpus->shape.size;
    const struct tree_shape shape = shape_held(holding->tree, placement);
    uint64_t each = footprint(&holding->dummy->engine, device, &shape);
    return placement->chunks == 0
               ? each
               : each * placement->berths[device] +
                     chunk_map_shape(&holding->tree->shape, placement->chunk_leaves).size;
}

static bool prepare(struct engine *engine, unsigned device, const struct tree_shape *shape,
                    struct error *error)
{
    assert(engine->devices[device].has_f64 || shape->type == SCALAR_F32);
    for (int part = 0; part < TREE_PARTS; part++)
        assert(shape->part_size[part] <= engine->devices[device].largest_part);
    return probe(engine, device, error);
}

static bool hold(struct engine *engine, unsigned device, const struct dataset *data,
                 const struct placement *placement, struct error *error)
{
    if (data->corpus != NULL) {
        assert(placement->chunks == 0);
        for (int part = 0; part < CORPUS_PARTS; part++)
            assert(data->corpus->shape.part_size[part] <= engine->devices[device].largest_part);
        return probe(engine, device, error);
    }
    assert(placement->chunks == 0 ||
           (placement->chunks == chunk_count(&data->tree->shape, placement->chunk_leaves) &&
            placement->berths[device] >= 2));
    const struct tree_shape shape = shape_held(data->tree, placement);
    return prepare(engine, device, &shape, error);
}

static struct holding *admit(struct engine *engine, const struct dataset *data,
                             const struct placement *placement, unsigned *culprit,
                             struct error *error)
{
    assert((placement->devices & ~placement->reserves) != 0);
    EACH_DEVICE (device, placement->devices) {
        if (!hold(engine, device, data, placement, error)) {
            *culprit = device;
            return NULL;
        }
    }
    const struct outline outline = dataset_outline(data);
    struct holding *holding = calloc(1, sizeof *holding + outline.rows * sizeof(uint32_t));
    assert(holding != NULL);
    *holding =
        (struct holding){dummy_of(engine), data->tree, data->corpus, .placement = *placement};
    holding->equipped[first_errand(data)] = placement->devices;
    for (uint32_t row = 0; row < outline.rows; row++) {
        if (outline.is_corpus || tree_has_row(data->tree, row))
            holding->ids[holding->count++] = row;
    }
    assert(holding->count == outline_points(&outline));
    holding->dummy->holdings++;
    return holding;
}

static void evict(struct holding *holding)
{
    /* Its data must still be there. */
    assert(holding->count ==
           (holding->tree ? holding->tree->shape.points : holding->corpus->shape.rows));
    holding->dummy->holdings--;
    free(holding);
}

static bool equip(struct engine *engine, unsigned device, struct holding *holding,
                  enum errand errand, struct error *error)
{
    assert((holding->placement.devices & device_bit(device)) != 0 && holding->tree != NULL);
    if (!probe(engine, device, error))
        return false;
    holding->equipped[errand] |= device_bit(device);
    return true;
}

static device_set equipped(const struct holding *holding, enum errand errand)
{
    return holding->equipped[errand];
}

/* ---- Batches ---- */

/* Four neighbours at a time are tied. */
static double key_of(uint32_t id)
{
    return (id >> 2) / 8192.0;
}

/* How many points come before this (key, id). */
static uint32_t rank_of(const struct holding *holding, uint64_t bits, uint64_t id)
{
    union {
        uint64_t bits;
        float f32;
        double f64;
    } given = {bits};
    double key = holding->tree->shape.type == SCALAR_F32 ? given.f32 : given.f64;
    assert(key >= 0 && isfinite(key));

    uint32_t low = 0;
    for (uint32_t high = holding->count; low < high;) {
        uint32_t middle = low + (high - low) / 2, other = holding->ids[middle];
        if (key_of(other) < key || (key_of(other) == key && other < id))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_point(const struct holding *holding, uint32_t id)
{
    assert(id == NO_ID || id < holding->tree->rows);
    return id != NO_ID && tree_has_row(holding->tree, id);
}

static void answer(struct batch *batch, const struct holding *holding, uint32_t query,
                   struct scope scope)
{
    assert(scope.first_result + scope.results <= batch->used.results);
    uint32_t first = rank_of(holding, scope.first_key, scope.first_id);
    uint32_t end = MAX(rank_of(holding, scope.last_key, (uint64_t)scope.last_id + 1), first);
    bool has_own = has_point(holding, scope.own);
    uint32_t count = end - first -
                     (has_own && first < end && holding->ids[first] <= scope.own &&
                      scope.own <= holding->ids[end - 1]);

    if (batch->errand == ERRAND_PAIRS && scope.first_key <= scope.last_key) {
        batch->totals[scope.first_result + query % scope.results] += holding->count - has_own;
    } else if (batch->errand == ERRAND_COUNT) {
        assert(scope.results == 1);
        batch->counts[scope.first_result] = count;
    } else if (batch->errand != ERRAND_PAIRS) {
        assert(batch->errand != ERRAND_LIST || scope.results == count);
        uint32_t at = scope.first_result, last = at + MIN(scope.results, count);
        for (const uint32_t *id = holding->ids + first; at < last; id++) {
            batch->ids[at] = *id;
            scalar_set(holding->tree->shape.type, batch->keys, at, key_of(*id));
            at += *id != scope.own;
        }
    }
}

static void answer_charts(struct batch *batch, const struct tree_shape *shape)
{
    const char *next = batch->queries;
    for (const struct ask *ask = batch->asks; ask < batch->asks + batch->used.asks; ask++) {
        const struct chart *chart = (const void *)next;
        uint32_t result = ask->first_result;
        for (uint32_t i = 0; i < chart->gauges; i++) {
            const struct gauge *gauge = &chart_gauges(chart)[i];
            assert(gauge->column < shape->dimensions && gauge->results > SPARE_RESULTS);
            for (uint32_t place = 0; place < gauge->results; place++, result++) {
                assert(place == 0 || batch->edges[result - 1] <= batch->edges[result]);
                batch->totals[result] = dummy_total(gauge->column, place);
            }
        }
        assert(result == ask->first_result + ask->k);
        next += chart_size(chart);
    }
    assert(next == (char *)batch->queries + batch->used.query_bytes);
}

static void answer_matches(struct batch *batch, const struct corpus_shape *shape)
{
    const struct item *items = batch->queries, *item = items;
    assert(batch->used.queries <= most_matches(&capacity, shape->segments));
    for (const struct scope *scope = batch->scopes; scope < batch->scopes + batch->used.queries;
         scope++) {
        uint32_t highest = 0;
        for (; item < items + scope->end_item; item++) {
            assert(item->column < shape->genre.columns && item->low <= item->high);
            assert(item->weight >= 1 && item->weight <= MAX_WEIGHT);
            highest += item->weight;
        }
        assert(scope->first_key == SCORE_OF(highest));
        assert(scope->first_result + scope->results <= batch->used.results);
        for (uint32_t row = 0; highest > 0 && row < MIN(scope->results, shape->rows); row++) {
            batch->ids[scope->first_result + row] = row;
            batch->counts[scope->first_result + row] = SCORE_OF(highest);
        }
    }
    assert((const char *)item == (char *)batch->queries + batch->used.query_bytes);
}

static void check_batch(const struct batch *batch, const struct holding *holding)
{
    const struct batch_size *used = &batch->used;
    assert(used->asks > 0 && used->asks <= capacity.asks && used->queries <= capacity.queries);
    assert(used->results <= most_results(&capacity, batch->errand));
    assert((batch->errand == ERRAND_MATCH) == (holding->corpus != NULL));
    if (!errand_has(batch->errand, CARGO_POINTS))
        return;
    const struct tree_shape *shape = &holding->tree->shape;
    size_t values = (size_t)used->queries * shape->dimensions;
    assert(used->query_bytes == values * scalar_size(shape->type));
    assert(scalar_find_invalid(shape->type, shape->type, batch->queries, values) == values);
}

static void check_devices(const struct run *run, enum errand errand)
{
    const struct holding *holding = run->holding;
    device_set servers = run->servers, reserves = holding->placement.reserves;
    device_set alive = holding->dummy->fleet->alive;
    assert((servers & device_bit(run->device)) != 0);
    assert((servers & ~(holding->placement.devices & holding->equipped[errand])) == 0);
    assert((servers & reserves) == 0 || (servers & ~reserves) == 0);
    assert((servers & ~alive) == 0 || alive == 0);
}

static struct batch *batch_for(struct engine *engine, unsigned device, unsigned slot,
                               const struct holding *holding)
{
    assert((holding->placement.devices & device_bit(device)) != 0 && slot < ENGINE_SLOTS);
    return dummy_of(engine)->batches[device][slot];
}

/* Takes the batch to each device that has a part in it. */
static bool travel(struct dummy *dummy, struct run *run, struct error *error)
{
    const struct placement *placement = &run->holding->placement;
    EACH_DEVICE (device, placement->chunks > 0 ? run->servers : device_bit(run->device)) {
        run->at = device;
        dummy->meanwhile(device);
        dummy->failures[device] += dummy->fuel < 0 && dummy->failures[device] == 0;
        if (!probe(&dummy->engine, device, error)) {
            device_set others = placement->devices & fleet_well(dummy->fleet) & ~device_bit(device);
            if (++dummy->failed_batches < 2 * dummy->engine.device_count && others != 0)
                error_set(error, ERROR_DEVICE, AVOIDABLE_FAILURE);
            return false;
        }
        run->slices += dummy->fuel % 2 == 0; /* now and then, so that some are preempted */
        if (!run->heartbeat(run, error))
            return false;
    }
    return true;
}

static bool run_batch(struct engine *engine, struct run *run, struct error *error)
{
    struct dummy *dummy = dummy_of(engine);
    const struct holding *holding = run->holding;
    struct batch *batch = dummy->batches[run->device][run->slot];
    check_devices(run, batch->errand);
    bool ok = travel(dummy, run, error);
    check_batch(batch, holding);
    dummy->fuel -= BATCH_COST + batch->used.results;
    if (!ok) {
        memset(batch->totals, 0x5a, batch->used.results * sizeof *batch->totals);
        memset(batch->ids, 0x5a, batch->used.results * sizeof *batch->ids);
        return false;
    }

    memset(batch->totals, 0, batch->used.results * sizeof *batch->totals);
    memset(batch->ids, 0xff, batch->used.results * sizeof *batch->ids);
    if (batch->errand == ERRAND_CHART) {
        answer_charts(batch, &holding->tree->shape);
        return true;
    }
    if (batch->errand == ERRAND_MATCH) {
        answer_matches(batch, &holding->corpus->shape);
        return true;
    }
    const struct ask *ask = batch->asks, *last = ask + batch->used.asks - 1;
    for (uint32_t query = 0; query < batch->used.queries; query++) {
        ask += ask < last && query == ask[1].first_query;
        uint32_t nth = query - ask->first_query;
        uint32_t own = ask->first_own == NO_ID ? NO_ID : ask->first_own + nth;
        answer(batch, holding, query,
               batch->errand == ERRAND_WALK
                   ? scope_within(ask->reach, own, ask->first_result + nth * ask->k, ask->k)
                   : batch->scopes[query]);
    }
    return true;
}

/* Each array has an allocation to itself, so that ASan guards its ends. */
static struct batch *create_batch(void)
{
    struct batch *batch = calloc(1, sizeof *batch);
    assert(batch != NULL);
    batch->capacity = capacity;
    batch->asks = calloc(capacity.asks, sizeof *batch->asks);
    batch->queries = calloc(capacity.query_bytes, 1);
    batch->scopes = calloc(capacity.queries, sizeof *batch->scopes);
    batch->edges = calloc(most_results(&capacity, ERRAND_CHART), sizeof *batch->edges);
    batch->totals = calloc(capacity.results, sizeof *batch->totals);
    batch->ids = calloc(capacity.results, sizeof *batch->ids);
    return batch;
}

void dummy_init(struct dummy *dummy, unsigned devices, void (*meanwhile)(unsigned device))
{
    *dummy = (struct dummy){.meanwhile = meanwhile};
    dummy->engine = (struct engine){
        .name = "a \"dummy\"",
        .device_count = devices,
        .footprint = footprint,
        .prepare = prepare,
        .admit = admit,
        .evict = evict,
        .equip = equip,
        .equipped = equipped,
        .batch_for = batch_for,
        .run = run_batch,
        .probe = probe,
    };
    for (unsigned nth = 0; nth < devices * ENGINE_SLOTS; nth++)
        dummy->batches[nth / ENGINE_SLOTS][nth % ENGINE_SLOTS] = create_batch();
}
