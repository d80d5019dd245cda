#undef NDEBUG
#include "tests/fuzz/requests/dummy.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Small, so that searches often go in slices. */
static const struct batch_size capacity = {
    .asks = 3, .queries = 200, .results = MAX_K + 1000, .query_bytes = 16 << 10};

/* In fuel, of which a result takes 1. */
#define BATCH_COST 2000

struct resident {
    struct dummy *dummy;
    const struct tree *tree;
    bool is_equipped[ERRANDS];
    uint32_t count, ids[]; /* of its points, ascending */
};

static struct dummy *dummy_of(struct engine *engine)
{
    return (struct dummy *)engine;
}

static bool probe(struct engine *engine, struct error *error)
{
    if (dummy_of(engine)->failures == 0)
        return true;
    dummy_of(engine)->failures--;
    return FAIL(error, ERROR_DEVICE, "the device failed");
}

/* ---- Residents ---- */

static uint64_t footprint(struct engine *engine, const struct tree_shape *shape)
{
    (void)engine;
    return shape->size;
}

static bool prepare(struct engine *engine, const struct tree_shape *shape, struct error *error)
{
    assert(engine->has_f64 || shape->type == SCALAR_F32);
    return probe(engine, error);
}

static struct resident *admit(struct engine *engine, const struct tree *tree, struct error *error)
{
    if (!probe(engine, error))
        return NULL;
    struct resident *resident = calloc(1, sizeof *resident + tree->rows * sizeof(uint32_t));
    assert(resident != NULL);
    *resident = (struct resident){dummy_of(engine), tree, {[ERRAND_WALK] = true}, 0};
    for (uint32_t row = 0; row < tree->rows; row++) {
        if (tree_has_row(tree, row))
            resident->ids[resident->count++] = row;
    }
    assert(resident->count == tree->shape.points);
    resident->dummy->residents++;
    return resident;
}

static void evict(struct resident *resident)
{
    assert(resident->count == resident->tree->shape.points); /* the tree must still be there */
    resident->dummy->residents--;
    free(resident);
}

static bool equip(struct engine *engine, struct resident *resident, enum errand errand,
                  struct error *error)
{
    return resident->is_equipped[errand] = probe(engine, error);
}

static bool is_equipped(const struct resident *resident, enum errand errand)
{
    return resident->is_equipped[errand];
}

/* ---- Batches ---- */

/* Four neighbours at a time are tied. */
static double key_of(uint32_t id)
{
    return (id >> 2) / 8192.0;
}

/* How many points come before this (key, id). */
static uint32_t rank_of(const struct resident *resident, uint64_t bits, uint64_t id)
{
    union {
        uint64_t bits;
        float f32;
        double f64;
    } given = {bits};
    double key = resident->tree->shape.type == SCALAR_F32 ? given.f32 : given.f64;
    assert(key >= 0 && isfinite(key));

    uint32_t low = 0;
    for (uint32_t high = resident->count; low < high;) {
        uint32_t middle = low + (high - low) / 2, other = resident->ids[middle];
        if (key_of(other) < key || (key_of(other) == key && other < id))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_point(const struct resident *resident, uint32_t id)
{
    assert(id == NO_ID || id < resident->tree->rows);
    return id != NO_ID && tree_has_row(resident->tree, id);
}

static void answer(struct batch *batch, const struct resident *resident, uint32_t query,
                   struct scope scope)
{
    assert(scope.first_result + scope.results <= batch->used.results);
    uint32_t first = rank_of(resident, scope.first_key, scope.first_id);
    uint32_t end = MAX(rank_of(resident, scope.last_key, (uint64_t)scope.last_id + 1), first);
    bool has_own = has_point(resident, scope.own);
    uint32_t count = end - first -
                     (has_own && first < end && resident->ids[first] <= scope.own &&
                      scope.own <= resident->ids[end - 1]);

    if (batch->errand == ERRAND_PAIRS && scope.first_key <= scope.last_key) {
        batch->totals[scope.first_result + query % scope.results] += resident->count - has_own;
    } else if (batch->errand == ERRAND_COUNT) {
        assert(scope.results == 1);
        batch->counts[scope.first_result] = count;
    } else if (batch->errand != ERRAND_PAIRS) {
        assert(batch->errand != ERRAND_LIST || scope.results == count);
        uint32_t at = scope.first_result, last = at + MIN(scope.results, count);
        for (const uint32_t *id = resident->ids + first; at < last; id++) {
            batch->ids[at] = *id;
            scalar_set(resident->tree->shape.type, batch->keys, at, key_of(*id));
            at += *id != scope.own;
        }
    }
}

static void check(const struct batch *batch, const struct resident *resident)
{
    const struct batch_size *used = &batch->used;
    const struct tree_shape *shape = &resident->tree->shape;
    size_t values = (size_t)used->queries * shape->dimensions;
    assert(resident->is_equipped[batch->errand]);
    assert(used->asks > 0 && used->asks <= capacity.asks && used->queries <= capacity.queries);
    assert(used->results <= (batch->errand == ERRAND_PAIRS ? MAX_EDGES : capacity.results));
    assert(used->query_bytes == values * scalar_size(shape->type));
    assert(scalar_find_invalid(shape->type, shape->type, batch->queries, values) == values);
}

static bool run(struct engine *engine, unsigned slot, const struct resident *resident,
                struct error *error)
{
    struct dummy *dummy = dummy_of(engine);
    struct batch *batch = engine->batches[slot];
    dummy->meanwhile();
    check(batch, resident);
    dummy->failures += dummy->fuel < 0;
    dummy->fuel -= BATCH_COST + batch->used.results;
    if (!probe(engine, error))
        return false;

    memset(batch->totals, 0, batch->used.results * sizeof *batch->totals);
    memset(batch->ids, 0xff, batch->used.results * sizeof *batch->ids);
    const struct ask *ask = batch->asks, *last = ask + batch->used.asks - 1;
    for (uint32_t query = 0; query < batch->used.queries; query++) {
        ask += ask < last && query == ask[1].first_query;
        uint32_t nth = query - ask->first_query;
        uint32_t own = ask->first_own == NO_ID ? NO_ID : ask->first_own + nth;
        answer(batch, resident, query,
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
    batch->edges = calloc(MAX_EDGES, sizeof *batch->edges);
    batch->totals = calloc(capacity.results, sizeof *batch->totals);
    batch->ids = calloc(capacity.results, sizeof *batch->ids);
    return batch;
}

void dummy_init(struct dummy *dummy, void (*meanwhile)(void))
{
    *dummy = (struct dummy){.meanwhile = meanwhile};
    dummy->engine = (struct engine){
        .name = "a \"dummy\"",
        .memory = 64 << 20,
        .largest_part = 1 << 20,
        .width = 64,
        .scan_rate = 1e-4,
        .footprint = footprint,
        .prepare = prepare,
        .admit = admit,
        .evict = evict,
        .equip = equip,
        .is_equipped = is_equipped,
        .run = run,
        .probe = probe,
    };
    for (unsigned slot = 0; slot < ENGINE_SLOTS; slot++)
        dummy->engine.batches[slot] = create_batch();
}
