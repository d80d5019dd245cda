#include "daemon/engine/selftest/fixture.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/resources.h"
#include "daemon/index/flat/flat.h"

#define USUAL_PAIRS 65536
#define RUBBISH 0xdeadbeef

/* ---- The index ---- */

static uint32_t share_count(const struct test_case *test)
{
    return test->chunk_leaves > 0 ? test->shares : 1;
}

static bool build_tree(struct fixture *fixture, struct error *error)
{
    const struct test_case *test = fixture->test;
    /* Most samples span a period or more of the first two. */
    for (size_t j = 0; j < test->dimensions; j++)
        fixture->periods[j] = (const double[]){1.7, 2, INFINITY}[j % 3];
    if (!space_init(&fixture->points.space, test->metric, test->type, test->dimensions,
                    test->periodic ? fixture->periods : NULL, error) ||
        !sample_append(&fixture->points, test->sample, test->rows, true, &fixture->random, error))
        return false;
    fixture->random_after_points = fixture->random;
    fixture->queries.space = fixture->points.space;
    fixture->converter = key_converter_for(&fixture->points.space);
    fixture->data.kind = test->flat ? &flat_kind : &kdtree_kind;
    fixture->data.tree =
        test->flat ? flat_build(&fixture->points, cores_available(), error)
                   : tree_build(&fixture->points, test->rotated, cores_available(), NULL, error);
    return fixture->data.tree != NULL;
}

bool fixture_build_tree(struct fixture *fixture, struct error *error)
{
    bool ok = fixture->data.kind != NULL || build_tree(fixture, error);
    fixture->random = fixture->random_after_points;
    return ok;
}

bool fixture_load_points(struct fixture *fixture, const struct op *op, struct error *error)
{
    return fixture_build_tree(fixture, error) && fixture_upload(fixture, op, error);
}

bool fixture_upload(struct fixture *fixture, const struct op *op, struct error *error)
{
    const struct test_case *test = fixture->test;
    for (unsigned i = 0; test->chunk_leaves > 0 && i < UPLOADERS; i++) {
        if (fixture->uploaders[i] == NULL &&
            (fixture->uploaders[i] = uploader_create(fixture->device, &fixture->streamed, error)) ==
                NULL)
            return false;
    }
    const struct target target = {fixture->device, &fixture->strategy, NULL};
    const struct chunking chunking = {test->chunk_leaves, test->cache_entries, fixture->uploaders};
    bool ok = true;
    for (uint32_t i = 0; ok && i < share_count(test); i++) {
        struct resident **resident = &fixture->residents[i];
        ok = *resident != NULL ? resident_compile(*resident, op, error)
                               : (*resident = resident_create(target, &fixture->data, chunking, op,
                                                              NULL, error)) != NULL;
    }
    return ok;
}

/* ---- Queries ---- */

bool fixture_make_batch(struct fixture *fixture, const struct op *op, struct batch_size size,
                        struct error *error)
{
    const struct test_case *test = fixture->test;
    if (size.query_bytes == 0)
        size.query_bytes = size.queries * points_row_size(&fixture->points);
    size.queries *= 2; /* for poison() */
    const struct slot_plan plan = {
        .capacity = size,
        .leaves = test->rows / LEAF + 1,
        .pairs = test->pairs > 0 ? test->pairs : USUAL_PAIRS,
        .traced = true,
        .converts = fixture->strategy.converting == TRISTATE_ALWAYS,
        .chunked = test->chunk_leaves > 0,
        .only_op = op,
    };
    for (uint32_t i = 0; i < share_count(test); i++) {
        slot_destroy(fixture->slots[i]);
        fixture->slots[i] = slot_create(fixture->device, &plan, error);
        if (fixture->slots[i] == NULL)
            return false;
    }
    fixture->batch = &fixture->slots[0]->batch;
    batch_clear(fixture->batch, op);
    return true;
}

bool fixture_draw_queries(struct fixture *fixture, struct error *error)
{
    const struct test_case *test = fixture->test;
    struct points *queries = &fixture->queries;
    points_clear(queries);
    /* Any may be skipped, and for some samples the first always is. */
    for (uint32_t rows = test->queries; queries->count < test->queries; rows++) {
        if (!sample_append(queries, test->sample, rows, false, &fixture->random, error))
            return false;
    }
    queries->count = test->queries;
    enum scalar type = queries->space.type;
    size_t dimensions = queries->space.dimensions, step = test->sideways ? dimensions : 1;
    for (size_t at = 0; at < queries->count * dimensions; at += step)
        scalar_set(type, queries->values, at,
                   scalar_get(type, queries->values, at) + test->displacement);
    return true;
}

uint32_t fixture_take_own_rows(struct fixture *fixture)
{
    uint32_t rows = fixture->test->rows, count = fixture->queries.count;
    if (rows < count)
        return NO_ID;
    uint32_t first = (uint32_t)random_below(&fixture->random, rows - count + 1);
    tree_read_rows(fixture->data.tree, first, count, fixture->queries.values);
    return first;
}

bool fixture_find_boundary(const struct fixture *fixture, const void *coordinates, uint32_t k,
                           double *radius, struct error *error)
{
    double *keys = malloc(k * (sizeof(double) + sizeof(uint32_t)));
    if (keys == NULL)
        return error_no_memory(error);
    const struct scan_query query = {coordinates, k, INFINITY, NO_ID};
    uint32_t count = scan_nearest(&fixture->points, &query, keys, (uint32_t *)(keys + k));
    *radius = count == 0 ? 1
                         : scan_distance(&fixture->points,
                                         key_get(fixture->converter.metric, fixture->converter.type,
                                                 keys, count - 1));
    free(keys);
    return true;
}

/* ---- Searching ---- */

/* Spoils the last results, and what lies beyond the batch's queries. A kernel that overruns those
 * then fails every time, and not by the luck of what memory holds. A launch may have a work-group
 * for each query, so the slot has room for twice as many. */
static bool poison(struct slot *slot, struct error *error)
{
    size_t queries = slot->batch.capacity.queries;
    return slot_poison(slot, error) &&
           (!op_has(slot->batch.op, IN_KEY_RANGES) ||
            (slot_fill(slot, BUF_KEY_RANGES, RUBBISH, queries * sizeof(struct key_range), error) &&
             slot_fill(slot, BUF_FILLED, RUBBISH / 2, queries * sizeof(cl_uint), error)));
}

static bool search_chunks(struct fixture *fixture, struct batch_run *run, struct error *error)
{
    struct device_share shares[MAX_DEVICES] = {0};
    uint32_t chunks = chunk_cache_chunks(fixture->residents[0]->cache),
             count = fixture->test->shares;
    for (uint32_t i = 0; i < count; i++)
        shares[i] = (struct device_share){fixture->slots[i], fixture->residents[i],
                                          chunks * i / count, chunks * (i + 1) / count};
    return chunk_scan_batch(shares, run, error);
}

bool fixture_search(struct fixture *fixture, struct error *error)
{
    const struct test_case *test = fixture->test;
    struct batch_run run = {0};
    if (!poison(fixture->slots[0], error) ||
        !(test->chunk_leaves > 0
              ? search_chunks(fixture, &run, error)
              : exec_batch(fixture->slots[0], fixture->residents[0], &run, error)))
        return false;
    if (test->slice > 0 && !test->may_fit_slice && run.slices == 0)
        return FAIL(error, ERROR_WRONG_ANSWER, "it took only one time slice");
    return !exceeds(run.chunk_steps, test->step_limit) ||
           FAIL(error, ERROR_WRONG_ANSWER, "it took %u steps on chunks", run.chunk_steps);
}

bool fixture_scan_each_way(struct fixture *fixture, bool (*run)(void *context, struct error *error),
                           void *context, struct error *error)
{
    static const char *const ways[] = {"unfiltered", "filtered", "narrowly filtered"};
    size_t count = fixture->test->backend == BACKEND_PTX ? 3 : 2;
    for (size_t way = 0; way < count; way++) {
        fixture->strategy.quantising = way > 0 ? TRISTATE_ALWAYS : TRISTATE_NEVER;
        fixture->strategy.splitting = way > 1 ? TRISTATE_ALWAYS : TRISTATE_NEVER;
        if (!run(context, error))
            return FAIL_IN(error, "%s", ways[way]);
    }
    return true;
}

bool fixture_check_scan(const struct fixture *fixture, uint32_t query, struct error *error)
{
    const struct batch *batch = fixture->batch;
    struct trace trace = fixture_trace(fixture, query);
    uint32_t points = fixture->points.count;
    if (points == 0 ||
        (op_has(batch->op, IN_KEY_RANGES) && key_range_is_empty(&batch->key_ranges[query])))
        return trace.passes == 0 || FAIL(error, ERROR_WRONG_ANSWER, "it was scanned for nothing");
    bool is_right = fixture->strategy.quantising == TRISTATE_NEVER
                        ? trace.passed == points
                        : !exceeds(trace.passed, fixture->test->pass_limit);
    return (is_right && trace.passes > 0 && trace.backend == fixture->test->backend) ||
           FAIL(error, ERROR_WRONG_ANSWER,
                "backend %u gave %u of %u points exact keys, in %u passes", trace.backend,
                trace.passed, points, trace.passes);
}

/* ---- Test cases ---- */

unsigned range_ops(void)
{
    unsigned set = 0;
    for (enum op_id id = 0; id < OP_COUNT; id++)
        set |= op_has(ops[id], IN_POINTS) && op_has(ops[id], IN_KEY_RANGES) ? OP_BIT(id) : 0;
    return set;
}

static void clear(struct fixture *fixture)
{
    for (unsigned i = 0; i < MAX_DEVICES; i++) {
        slot_destroy(fixture->slots[i]);
        resident_destroy(fixture->residents[i]);
    }
    for (unsigned i = 0; i < UPLOADERS; i++)
        uploader_destroy(fixture->uploaders[i]);
    dataset_clear(&fixture->data);
    points_clear(&fixture->queries);
    points_clear(&fixture->points);
}

bool test_case_run(struct device *device, const struct test_case *test, struct error *error)
{
    const struct strategy strategy = {
        .backend = test->backend,
        .flushing = test->unflushed ? TRISTATE_NEVER : TRISTATE_ALWAYS,
        .quantising = test->quantised ? TRISTATE_ALWAYS : TRISTATE_NEVER,
        .converting = test->ops & OP_BIT(OP_CONVERT) ? TRISTATE_ALWAYS : TRISTATE_NEVER,
        .least_budget = test->budget,
        .slice = test->slice,
        .traced = true,
    };
    struct fixture fixture = {test, device, strategy, .random = test->seed};
    bool ok = test->ops != 0 || FAIL(error, ERROR_INVALID, "the case has no op");
    for (enum op_id id = 0; ok && id < OP_COUNT; id++) {
        ok = (test->ops & OP_BIT(id)) == 0 || ops[id]->test(&fixture, error);
        if (!ok)
            error_wrap(error, "%s %s%s%s%s, %s%s, %s, %u x %u %s, seed %" PRIu64,
                       backend_tuning(test->backend)->name, ops[id]->name,
                       test->rotated ? ", rotated"
                       : test->flat  ? ", flat"
                                     : "",
                       test->quantised ? ", quantised" : "",
                       test->chunk_leaves > 0 ? ", in chunks" : "",
                       test->periodic ? "periodic " : "", metric_name(test->metric),
                       sample_name(test->sample), test->rows, test->dimensions,
                       scalar_name(test->type), test->seed);
    }
    clear(&fixture);
    return ok;
}
