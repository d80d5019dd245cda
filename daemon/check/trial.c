#include "daemon/check/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/check/scan.h"
#include "daemon/engine/search.h"
#include "proto/util/cores.h"
#include "proto/util/random.h"

#define USUAL_PAIRS 65536

enum ask_kind {
    ASK_PLAIN,
    ASK_WITHIN,
    ASK_SELF,
    ASK_KINDS,
};

/* What a query should come to. */
struct expectation {
    uint32_t k, first_result, count;
};

struct rig {
    const struct trial *trial;
    uint64_t random;
    struct points points, queries;
    struct path path;
    struct tree *tree;
    struct resident *resident;
    struct slot *slot;
    struct expectation *expected; /* [query] */
    char *true_keys;              /* [result] */
    uint32_t *true_ids;
    uint32_t *query_at; /* [turn] */
};

static bool set_up(struct rig *rig, struct device *device, struct error *error)
{
    const struct trial *trial = rig->trial;
    struct slot_plan plan = {.pairs = trial->pairs > 0 ? trial->pairs : USUAL_PAIRS,
                             .traced = true};
    struct batch_size *size = &plan.capacity;
    for (const uint32_t *k = trial->ks; *k > 0; k++) {
        size->asks += ASK_KINDS + trial->queries;
        size->queries += ASK_KINDS * trial->queries;
        size->results += ASK_KINDS * trial->queries * *k;
    }
    size->query_bytes = size->queries * points_row_size(&rig->points);
    if (size->results == 0)
        return FAIL(error, ERROR_INVALID, "the trial asks nothing");

    rig->expected = calloc(size->queries, sizeof *rig->expected);
    rig->query_at = calloc(size->queries, sizeof *rig->query_at);
    rig->true_keys = calloc(size->results, scalar_size(trial->type));
    rig->true_ids = calloc(size->results, sizeof *rig->true_ids);
    if (!rig->expected || !rig->query_at || !rig->true_keys || !rig->true_ids)
        return error_no_memory(error);

    if (!sample_append(&rig->points, trial->sample, trial->rows, true, &rig->random, error))
        return false;
    rig->tree = tree_build(&rig->points, trial->rotated, cores_available(), NULL, error);
    if (rig->tree == NULL)
        return false;
    plan.leaves = rig->tree->shape.leaves;
    rig->resident = resident_create(device, rig->tree, &rig->path, error);
    rig->slot = rig->resident != NULL ? slot_create(device, &plan, error) : NULL;
    return rig->slot != NULL;
}

static void tear_down(struct rig *rig)
{
    slot_destroy(rig->slot);
    resident_destroy(rig->resident);
    tree_destroy(rig->tree);
    points_clear(&rig->queries);
    points_clear(&rig->points);
    free(rig->true_ids);
    free(rig->true_keys);
    free(rig->query_at);
    free(rig->expected);
}

/* The distance of a middling neighbour of the query: a radius with a point right on it. */
static double boundary_for(const struct rig *rig, const void *coordinates, uint32_t k)
{
    double keys[MAX_K], distance;
    uint32_t ids[MAX_K];
    struct scan_query query = {coordinates, (k + 1) / 2, INFINITY, NO_ID};
    uint32_t count = scan_nearest(&rig->points, &query, keys, ids);
    if (count == 0)
        return 1;
    enum scalar type = rig->trial->type;
    keys_to_distances(type, &distance, (char *)keys + (count - 1) * scalar_size(type), 1);
    return scalar_get(type, &distance, 0);
}

/* Adds an ask to the batch, and scans for its answers. */
static void add_ask(struct rig *rig, const char *coordinates, uint32_t count, uint32_t k,
                    double radius, uint32_t first_own)
{
    enum scalar type = rig->trial->type;
    struct batch *batch = &rig->slot->batch;
    size_t row_size = points_row_size(&rig->points);
    struct batch_size before = batch->used;
    struct ask ask = {.reach = key_within(type, radius), .k = k, .first_own = first_own};
    memcpy(batch_add(batch, row_size, count, ask), coordinates, count * row_size);

    for (uint32_t i = 0; i < count; i++) {
        struct scan_query query = {coordinates + i * row_size, k, radius,
                                   first_own == NO_ID ? NO_ID : first_own + i};
        uint32_t first = before.results + i * k;
        uint32_t found =
            scan_nearest(&rig->points, &query, rig->true_keys + first * scalar_size(type),
                         rig->true_ids + first);
        rig->expected[before.queries + i] = (struct expectation){k, first, found};
    }
}

static bool add_asks(struct rig *rig, enum ask_kind kind, uint32_t k, struct error *error)
{
    const struct trial *trial = rig->trial;
    struct points *queries = &rig->queries;
    points_clear(queries);
    if (!sample_append(queries, trial->sample, trial->queries, false, &rig->random, error))
        return false;
    size_t step = trial->sideways ? trial->dimensions : 1;
    for (size_t at = 0; at < (size_t)queries->count * trial->dimensions; at += step)
        scalar_set(trial->type, queries->values, at,
                   scalar_get(trial->type, queries->values, at) + trial->displacement);

    if (kind == ASK_WITHIN) {
        for (size_t i = 0; i < queries->count; i++)
            add_ask(rig, points_row(queries, i), 1, k, boundary_for(rig, points_row(queries, i), k),
                    NO_ID);
    } else if (kind == ASK_SELF && trial->rows > 0) {
        uint32_t count = MIN(queries->count, trial->rows);
        uint32_t first_own = (uint32_t)random_below(&rig->random, trial->rows - count + 1);
        tree_read_rows(rig->tree, first_own, count, queries->values);
        add_ask(rig, queries->values, count, k, INFINITY, first_own);
    } else {
        add_ask(rig, queries->values, queries->count, k, INFINITY, NO_ID);
    }
    return true;
}

static struct trace trace_of(const struct rig *rig, uint32_t query)
{
    return ((const struct trace *)rig->slot->host[TRACES])[query];
}

static bool exceeds(uint32_t count, uint32_t limit)
{
    return limit > 0 && count > limit;
}

static bool check_query(const struct rig *rig, uint32_t query, struct error *error)
{
    const struct trial *trial = rig->trial;
    const struct batch *batch = &rig->slot->batch;
    struct expectation expected = rig->expected[query];
    size_t offset = expected.first_result * scalar_size(trial->type);
    if (!scan_matches(trial->type, expected.k, (char *)batch->keys + offset,
                      batch->ids + expected.first_result, expected.count, rig->true_keys + offset,
                      rig->true_ids + expected.first_result, error))
        return false;

    struct trace trace = trace_of(rig, query);
    const struct tuning *tuning = walk_tuning(trial->walk);
    if (trace.walk != trial->walk || trace.depth != tuning->depths[depth_for(tuning, expected.k)].k)
        return FAIL(error, ERROR_DEVICE, "walk %u of depth %u ran", trace.walk, trace.depth);
    bool flushed = rig->path.flushing == CHOICE_ALWAYS;
    if (exceeds(trace.tiles, trial->tile_limit) || (!flushed && trace.leaves > 0) ||
        exceeds(trace.leaves, trial->leaf_limit) || exceeds(trace.octets, trial->octet_limit))
        return FAIL(error, ERROR_DEVICE,
                    "of %u tiles it walked %u, then flushed %u leaves to %u octets",
                    rig->tree->shape.tiles, trace.tiles, trace.leaves, trace.octets);
    return true;
}

static uint32_t bin_of(const struct rig *rig, size_t query)
{
    const struct tree_shape *shape = &rig->tree->shape;
    const void *planes = rig->tree->parts[TREE_SPLITS];
    size_t plane = 1;
    for (uint32_t level = MIN(shape->split_levels, walk_tuning(rig->trial->walk)->route_levels);
         level > 0; level--) {
        size_t axis = (size_t)scalar_get(shape->type, planes, 2 * plane + 1);
        double value =
            scalar_get(shape->type, rig->slot->batch.queries, query * shape->dimensions + axis);
        plane = 2 * plane + (value >= scalar_get(shape->type, planes, 2 * plane));
    }
    return (uint32_t)plane;
}

/* Every query must have had a turn of its own: bin by bin if routed, else as they came. The host
 * would round a rotated query into another bin now and then. */
static bool check_order(struct rig *rig, bool routed, struct error *error)
{
    const struct batch *batch = &rig->slot->batch;
    uint32_t count = batch->used.queries;
    memset(rig->query_at, 0xff, count * sizeof *rig->query_at);
    for (uint32_t query = 0; query < count; query++) {
        uint32_t turn = trace_of(rig, query).turn;
        if (turn >= count || rig->query_at[turn] != NO_ID || (!routed && turn != query))
            return FAIL(error, ERROR_DEVICE, "query %u had turn %u", query, turn);
        rig->query_at[turn] = query;
    }
    for (uint32_t turn = 1; routed && !rig->trial->rotated && turn < count; turn++) {
        if (bin_of(rig, rig->query_at[turn]) < bin_of(rig, rig->query_at[turn - 1]))
            return FAIL(error, ERROR_DEVICE, "turn %u is in the wrong bin", turn);
    }
    return true;
}

static bool run_and_check(struct rig *rig, bool routed, bool flushed, struct error *error)
{
    rig->path.routing = routed ? CHOICE_ALWAYS : CHOICE_NEVER;
    rig->path.flushing = flushed ? CHOICE_ALWAYS : CHOICE_NEVER;
    if (!slot_poison(rig->slot, error) ||
        !search_batch(&(struct trip){rig->slot, rig->resident, &rig->path, error}))
        return false;
    uint64_t octets = 0;
    for (uint32_t query = 0; query < rig->slot->batch.used.queries; query++) {
        if (!check_query(rig, query, error)) {
            error_wrap(error, "%s query %u, k = %u", flushed ? "flushed" : "walked", query,
                       rig->expected[query].k);
            return false;
        }
        octets += trace_of(rig, query).octets;
    }
    if (flushed && rig->trial->must_flush && octets == 0)
        return FAIL(error, ERROR_DEVICE, "the flush found nothing");
    return check_order(rig, routed, error);
}

bool trial_run(struct device *device, const struct trial *trial, struct error *error)
{
    struct points none = {.type = trial->type, .dimensions = trial->dimensions};
    struct rig rig = {.trial = trial, .random = trial->seed, .points = none, .queries = none};
    rig.path = (struct path){
        .walk = trial->walk,
        .flushing = CHOICE_ALWAYS,
        .halves = trial->halved ? CHOICE_ALWAYS : CHOICE_NEVER,
        .least_budget = trial->budget,
        .traced = true,
    };

    bool ok = set_up(&rig, device, error);
    for (const uint32_t *k = trial->ks; ok && *k > 0; k++) {
        for (enum ask_kind kind = 0; ok && kind < ASK_KINDS; kind++)
            ok = add_asks(&rig, kind, *k, error);
    }
    /* The seed chooses which run is routed. */
    bool odd = trial->seed % 2 == 1;
    ok = ok && run_and_check(&rig, odd, false, error) && run_and_check(&rig, !odd, true, error);
    tear_down(&rig);

    if (!ok)
        error_wrap(error, "%s walk%s%s, %s, %u x %u %s, seed %" PRIu64,
                   walk_tuning(trial->walk)->name, trial->rotated ? ", rotated" : "",
                   trial->halved ? ", halved" : "", sample_name(trial->sample), trial->rows,
                   trial->dimensions, scalar_name(trial->type), trial->seed);
    return ok;
}
