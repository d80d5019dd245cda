/* OP_KNN: the k nearest points within a group's largest key, for k up to MAX_KNN_K.
 *
 * Each query walks the tree depth first, nearest box first. One that uses up its budget saves its
 * state and goes through the flush, in rounds: the source collects its next leaves, and the sink
 * refines their candidates into its results, which tightens its bound for the next round. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/engine/ops/flat.h"
#include "daemon/engine/ops/flush.h"
#include "daemon/engine/residency/chunk_scan.h"
#include "daemon/engine/selftest/fixture.h"
#include "daemon/engine/selftest/trial.h"

/* Its scratch. The two lists of unfinished rows take turns. A flat scan's retries take the first
 * two. */
#define BUF_STATES BUF_SCRATCH
#define BUF_UNFINISHED (BUF_SCRATCH + 1)
#define BUF_OTHER_UNFINISHED (BUF_SCRATCH + 2)

/* A launch has so few queries that each has a share of at least this many times the typical reads.
 * More would make launches short, and fewer would have many queries ask for extensions. */
#define LEAST_SHARE 3
/* In the sink, queries may read this many times their share of a slice. Most read next to nothing,
 * and a second launch for the few that do not would cost an H100 3%. */
#define REFINE_SHARES 4

/* ---- Kernels: a build for each class of k ---- */

static bool compile_kernels(const struct compilation *compilation)
{
    const struct variant *variant = compilation->variant;
    const struct k_class *classes = compilation->tuning->k_classes;
    bool simd = variant->backend == BACKEND_VECTOR, flushes = variant->filter != FILTER_NONE;
    bool is_wide = variant->shape.dimensions >= WIDE_DIMENSIONS, ok = true;
    for (int i = 0; ok && i < MAX_K_CLASSES && classes[i].k > 0; i++) {
        char defines[64];
        int length = snprintf(defines, sizeof defines, "-DK_CLASS_BELOW=%u -DK_CLASS=%u",
                              i > 0 ? classes[i - 1].k : 0, classes[i].k);
        ok = !flushes ||
             compile_for_tiles(compilation, simd ? &refine_simd_source : &refine_warp_source,
                               classes[i].grid, defines);
        snprintf(defines + length, sizeof defines - (size_t)length, " -DRESUMABLE=%d",
                 variant->shape.chunked && !simd);
        ok = ok && compile_for_tree(
                       compilation, simd ? &traverse_simd_source : &traverse_warp_source,
                       grid_widened(classes[i].grid, classes[i].wide_walk, is_wide), defines);
    }
    return ok && (!flushes ||
                  compile_for_tree(compilation, simd ? &collect_simd_source : &collect_warp_source,
                                   compilation->tuning->collect, ""));
}

/* Launches each build that the batch needs. Each takes the queries whose k suits it, so that a
 * large k slows no small one. */
static bool launch_k_classes(const struct exec *exec, size_t queries, struct kernel_call call)
{
    const struct batch *batch = &exec->slot->batch;
    bool needed[MAX_K_CLASSES] = {false}, ok = true;
    for (uint32_t i = 0; i < batch->used.groups; i++)
        needed[k_class_for(exec->tuning, batch->groups[i].k)] = true;
    for (call.build = 0; ok && call.build < MAX_K_CLASSES; call.build++)
        ok = !needed[call.build] || exec_launch_search(exec, queries, call);
    return ok;
}

/* ---- The flush ---- */

/* One round for each query of a list. It takes several, if their pairs do not all fit at once. */
struct sweep {
    struct flush flush;
    cl_mem rows, next_rows;
    cl_uint count, quota;
    double pairs_each; /* to expect */
    cl_uint first;     /* of the queries that have yet to have their round */
    cl_uint listed;    /* in `next_rows` */
};

static bool collect_leaves(const struct exec *exec, const struct sweep *sweep)
{
    return flush_begin_round(exec) &&
           exec_launch_search(
               exec, sweep->flush.queries,
               CALL(knn_collect, .states = exec_buffer(exec, BUF_STATES), .rows = sweep->rows,
                    .first = sweep->first, .count = sweep->flush.queries, .quota = sweep->quota,
                    .capacity = exec->slot->pair_capacity, .stripes = flush_stripes(exec),
                    .counters = exec_buffer(exec, BUF_COUNTERS),
                    .pairs = exec_buffer(exec, BUF_PAIRS), .unfinished = sweep->next_rows,
                    .listed = sweep->listed)) &&
           exec_read_counters(exec) != NULL;
}

static bool launch_refine(const struct exec *exec, cl_mem rows, cl_uint first, cl_uint count,
                          cl_uint budget)
{
    return launch_k_classes(exec, count,
                            CALL(knn_refine, .states = exec_buffer(exec, BUF_STATES), .rows = rows,
                                 .first = first, .count = count, .budget = budget,
                                 .counters = exec_buffer(exec, BUF_COUNTERS),
                                 .pair_leaves = exec_buffer(exec, BUF_PAIR_LEAVES),
                                 .masks = exec_buffer(exec, BUF_MASKS)));
}

/* Launches until none of those queries has pairs left. The reads are shared among those that do. */
static bool refine_part(const struct exec *exec, cl_mem rows, cl_uint first, cl_uint count)
{
    const struct round_counters *counters = slot_counters(exec->slot);
    for (cl_uint left = count;;) {
        cl_uint earlier = counters->unrefined;
        cl_uint budget = exec_budget(exec, exec_read_size(exec), (double)left / REFINE_SHARES);
        if (!launch_refine(exec, rows, first, count, budget) || exec_read_counters(exec) == NULL)
            return false;
        left = counters->unrefined - earlier;
        if (left == 0)
            return true;
        if (!exec_end_slice(exec))
            return false;
    }
}

/* The sink. Few points pass the filter as a rule, but all may. If even all of them fit a slice,
 * nothing is awaited. */
static bool refine(const struct exec *exec, const struct flush *flush, size_t pairs)
{
    const struct sweep *sweep = CONTAINER_OF(flush, struct sweep, flush);
    double leaf_size = TILE * exec_read_size(exec);
    if ((double)pairs * leaf_size <= exec_slice(exec))
        return launch_refine(exec, sweep->rows, sweep->first, flush->queries, NO_BUDGET);
    bool ok = true;
    for (cl_uint done = 0, count = 0; ok && done < flush->queries; done += count)
        ok = exec_reserve_part(exec, flush->queries - done, leaf_size, &count) &&
             refine_part(exec, sweep->rows, sweep->first + done, count);
    return ok;
}

static bool run_sweep(const struct exec *exec, struct sweep *sweep)
{
    const struct round_counters *counters = slot_counters(exec->slot);
    uint32_t nodes = MIN(NODES_FOR(sweep->quota), exec->tree->shape.first_leaf);
    while (sweep->first < sweep->count) {
        cl_uint most = flush_round_size(exec, sweep->count - sweep->first,
                                        fmin(sweep->pairs_each, sweep->quota));
        if (!exec_reserve_part(exec, most, nodes * exec_read_size(exec), &sweep->flush.queries) ||
            !collect_leaves(exec, sweep) || !flush_finish_round(exec, &sweep->flush))
            return false;
        sweep->first += sweep->flush.queries;
        sweep->listed += counters->unfinished;
        sweep->pairs_each = FLUSH_HEADROOM * counters->claimed / sweep->flush.queries;
    }
    return true;
}

/* Finishes the queries that the walk has listed as unfinished. */
static bool flush_unfinished(const struct exec *exec, uint32_t count)
{
    struct sweep sweep = {
        .flush = {exec_buffer(exec, BUF_STATES), sizeof(struct knn_state), .sink = refine},
        .rows = exec_buffer(exec, BUF_UNFINISHED),
        .next_rows = exec_buffer(exec, BUF_OTHER_UNFINISHED),
        .count = count,
        .quota = exec->tuning->first_quota,
        .pairs_each = exec->tuning->first_quota,
    };
    /* The nearest leaves tighten a bound most, so the first rounds take few. */
    while (sweep.count > 0) {
        if (!run_sweep(exec, &sweep))
            return false;
        sweep = (struct sweep){
            .flush = sweep.flush,
            .rows = sweep.next_rows,
            .next_rows = sweep.rows,
            .count = sweep.listed,
            .quota = MIN(sweep.quota * QUOTA_GROWTH, MAX_QUOTA),
            .pairs_each = sweep.pairs_each * QUOTA_GROWTH,
        };
    }
    return true;
}

/* ---- The walk ---- */

/* Some of a batch's queries, to be walked until each ends or stops. */
struct walk_list {
    cl_mem rows; /* NULL for the batch's own order */
    cl_uint count;
    enum walk_start start;
    cl_mem unfinished; /* for the rows that stop */
};

/* On a GPU, only a flush carries on from a saved state. A tree without one has few leaves. */
static bool can_stop(const struct exec *exec)
{
    return flush_is_possible(exec) || exec->strategy->backend == BACKEND_VECTOR;
}

static uint32_t choose_budget(const struct exec *exec)
{
    if (!flush_is_possible(exec))
        return NO_BUDGET;
    if (exec->strategy->flushing == TRISTATE_ALWAYS)
        return MAX(ONE_LEAF, exec->strategy->least_budget);
    return walk_budget(exec);
}

/* The reads that a launch sets aside for each query. */
static double least_share(const struct exec *exec, uint32_t budget)
{
    if (!can_stop(exec))
        return exec->tree->shape.tiles;
    const struct workload workload = workload_of(exec);
    double typical = exec->tree->shape.levels + workload.tiles + workload.leaves;
    double most = fmin(budget, exec_budget(exec, exec_read_size(exec), 1));
    return fmax(fmin(LEAST_SHARE * typical, most), TILE);
}

/* For a launch of so many queries, after others that asked for so many extensions. */
static struct walk_limits limits_for(const struct exec *exec, uint32_t budget, uint32_t queries,
                                     uint32_t extensions)
{
    if (!can_stop(exec))
        return (struct walk_limits){.least = NO_BUDGET};
    double read_size = exec_read_size(exec);
    uint32_t share = exec_budget(exec, read_size, queries);
    return (struct walk_limits){
        .least = MIN(budget, share),
        .budget = budget,
        .share = share,
        .most = exec_budget(exec, read_size, 1),
        .extensions = extensions + (uint32_t)(exec_slice(exec) / read_size / TILE),
    };
}

/* Leaves the header on the host, and with `download` the results so far. */
static bool walk_list(const struct exec *exec, const struct walk_list *list, uint32_t budget,
                      bool download)
{
    struct slot *slot = exec->slot;
    struct error *error = exec->error;
    const struct batch_header *header = slot->host[BUF_OUTPUT];
    bool ok = slot->header_is_zero || exec_clear(exec, BUF_OUTPUT, sizeof *header);
    slot->header_is_zero = false;
    for (cl_uint first = 0, count; ok && first < list->count; first += count) {
        double each = least_share(exec, budget) * exec_read_size(exec);
        if (!exec_reserve_part(exec, list->count - first, each, &count))
            return false;
        const struct walk_limits limits =
            limits_for(exec, budget, count, first > 0 ? header->extensions : 0);
        ok = launch_k_classes(exec, count,
                              CALL(knn_traverse, .states = exec_buffer(exec, BUF_STATES),
                                   .order = list->rows, .first = first, .count = count,
                                   .limits = limits, .unfinished = list->unfinished,
                                   .start = list->start)) &&
             (download && first + count == list->count
                  ? exec_download(exec)
                  : slot_fetch(slot, BUF_OUTPUT, sizeof *header, error) && slot_wait(slot, error));
    }
    slot->header_is_zero = ok && header->unfinished == 0 && header->extensions == 0;
    return ok;
}

static uint32_t unfinished(const struct exec *exec)
{
    return ((const struct batch_header *)exec->slot->host[BUF_OUTPUT])->unfinished;
}

/* Finishes the unfinished queries without a flush. Each list begins a new slice. */
static bool resume_walks(const struct exec *exec)
{
    cl_mem rows = exec_buffer(exec, BUF_UNFINISHED),
           next_rows = exec_buffer(exec, BUF_OTHER_UNFINISHED);
    while (unfinished(exec) > 0) {
        const struct walk_list list = {rows, unfinished(exec), START_FROM_STATE, next_rows};
        if (!exec_end_slice(exec) || !walk_list(exec, &list, NO_BUDGET, false))
            return false;
        rows = list.unfinished;
        next_rows = list.rows;
    }
    return true;
}

static bool search(const struct exec *exec, enum walk_start start)
{
    const struct walk_list all = {exec->order, exec->queries, start,
                                  exec_buffer(exec, BUF_UNFINISHED)};
    uint32_t budget = choose_budget(exec);

    /* The walk is likely to finish a batch that has a real budget, and then one copy does. */
    bool downloads_early = exec->downloads && budget != ONE_LEAF;
    if (!walk_list(exec, &all, budget, downloads_early))
        return false;
    if (unfinished(exec) == 0 && (downloads_early || !exec->downloads))
        return true;
    return (flush_is_possible(exec) ? flush_unfinished(exec, unfinished(exec))
                                    : resume_walks(exec)) &&
           exec_download(exec);
}

static bool search_nearest_chunk(struct exec *exec)
{
    return search(exec, START_AFRESH);
}

static bool resume_in_other_chunk(struct exec *exec)
{
    assert(exec->tree->shape.chunked); /* no other tree's walk is compiled to resume */
    return search(exec, START_FROM_RESULTS);
}

static bool run(struct exec *exec)
{
    if (exec->scan == NULL)
        return search(exec, START_AFRESH);
    /* A query's nearest chunk gives it a bound, which keeps it out of most others. */
    return chunk_scan_pass(exec, CHUNK_NEAREST, search_nearest_chunk) &&
           chunk_scan_pass(exec, CHUNK_WITHIN_BOUND, resume_in_other_chunk) && exec_download(exec);
}

/* ---- The test: one batch, run by the walk alone and with a flush ---- */

enum query_kind {
    QUERY_PLAIN,
    QUERY_WITHIN,
    QUERY_SELF,
    QUERY_KINDS,
};

/* What a query should come to. */
struct expectation {
    uint32_t k, first_result, count;
};

struct knn_test {
    struct fixture *fixture;
    struct expectation *expected; /* [query] */
    char *true_keys;              /* [result] */
    uint32_t *true_ids;
    uint32_t *query_at; /* [position] */
};

static bool make_batch(struct knn_test *self, struct error *error)
{
    const struct test_case *test = self->fixture->test;
    struct batch_size size = {0};
    for (const uint32_t *k = test->ks; *k > 0; k++) {
        size.groups += QUERY_KINDS + test->queries;
        size.queries += QUERY_KINDS * test->queries;
        size.results += QUERY_KINDS * test->queries * *k;
    }
    if (size.results == 0)
        return FAIL(error, ERROR_INVALID, "the case asks nothing");

    self->expected = calloc(size.queries, sizeof *self->expected);
    self->query_at = calloc(size.queries, sizeof *self->query_at);
    self->true_keys = calloc(size.results, scalar_size(test->type));
    self->true_ids = calloc(size.results, sizeof *self->true_ids);
    if (!self->expected || !self->query_at || !self->true_keys || !self->true_ids)
        return error_no_memory(error);
    return fixture_make_batch(self->fixture, &knn_op, size, error);
}

/* Adds a group to the batch, and scans for its answers. */
static void add_group(struct knn_test *self, const char *coordinates, uint32_t count, uint32_t k,
                      double radius, uint32_t first_excluded)
{
    enum scalar type = self->fixture->test->type;
    struct batch *batch = self->fixture->batch;
    size_t row_size = points_row_size(&self->fixture->points);
    struct batch_size before = batch->used;
    struct query_group group = {.max_key = largest_key_within(&self->fixture->converter, radius),
                                .k = k,
                                .first_excluded = first_excluded};
    memcpy(batch_add(batch, count * row_size, count, count * k, group), coordinates,
           count * row_size);

    for (uint32_t i = 0; i < count; i++) {
        struct scan_query query = {coordinates + i * row_size, k, radius,
                                   first_excluded == NO_ID ? NO_ID : first_excluded + i};
        uint32_t first = before.results + i * k;
        uint32_t found =
            scan_nearest(&self->fixture->points, &query,
                         self->true_keys + first * scalar_size(type), self->true_ids + first);
        self->expected[before.queries + i] = (struct expectation){k, first, found};
    }
}

static bool add_groups(struct knn_test *self, enum query_kind kind, uint32_t k, struct error *error)
{
    struct fixture *fixture = self->fixture;
    const struct points *queries = &fixture->queries;
    if (!fixture_draw_queries(fixture, error))
        return false;
    if (kind != QUERY_WITHIN) {
        uint32_t first_excluded = kind == QUERY_SELF ? fixture_take_own_rows(fixture) : NO_ID;
        add_group(self, queries->values, queries->count, k, INFINITY, first_excluded);
        return true;
    }
    for (size_t i = 0; i < queries->count; i++) {
        double radius;
        if (!fixture_find_boundary(fixture, points_row(queries, i), (k + 1) / 2, &radius, error))
            return false;
        add_group(self, points_row(queries, i), 1, k, radius, NO_ID);
    }
    return true;
}

static bool check_query(const struct knn_test *self, uint32_t query, struct error *error)
{
    const struct test_case *test = self->fixture->test;
    const struct batch *batch = self->fixture->batch;
    struct expectation expected = self->expected[query];
    size_t offset = expected.first_result * scalar_size(test->type);
    if (!scan_matches(test->type, expected.k, (char *)batch->keys + offset,
                      batch->ids + expected.first_result, expected.count, self->true_keys + offset,
                      self->true_ids + expected.first_result, error))
        return false;
    if (test->chunk_leaves > 0)
        return true;
    if (test->flat)
        return fixture_check_scan(self->fixture, query, error);

    struct trace trace = fixture_trace(self->fixture, query);
    const struct tuning *tuning = backend_tuning(test->backend);
    if (trace.backend != test->backend ||
        trace.k_class != tuning->k_classes[k_class_for(tuning, expected.k)].k)
        return FAIL(error, ERROR_WRONG_ANSWER, "backend %u ran for k up to %u", trace.backend,
                    trace.k_class);
    bool flushed = self->fixture->strategy.flushing == TRISTATE_ALWAYS;
    if (exceeds(trace.tiles, test->tile_limit) || (!flushed && trace.leaves > 0) ||
        exceeds(trace.leaves, test->leaf_limit) || exceeds(trace.passed, test->pass_limit))
        return FAIL(error, ERROR_WRONG_ANSWER,
                    "of %u tiles it walked %u, then flushed %u leaves to %u groups of 8",
                    self->fixture->data.tree->shape.tiles, trace.tiles, trace.leaves, trace.passed);
    return true;
}

static uint32_t bin_of(const struct knn_test *self, size_t query)
{
    const struct tree_shape *shape = &self->fixture->data.tree->shape;
    const void *planes = self->fixture->data.tree->parts[TREE_SPLITS];
    size_t plane = 1;
    for (uint32_t level =
             MIN(shape->split_levels, backend_tuning(self->fixture->test->backend)->route_levels);
         level > 0; level--) {
        size_t axis = (size_t)scalar_get(shape->type, planes, 2 * plane + 1);
        double value = scalar_get(shape->type, self->fixture->batch->queries,
                                  query * shape->dimensions + axis);
        plane = 2 * plane + (value >= scalar_get(shape->type, planes, 2 * plane));
    }
    return (uint32_t)plane;
}

/* Every query must have had a position of its own: bin by bin if routed, else as they came. The
 * host would round a rotated query into another bin now and then. */
static bool check_order(struct knn_test *self, bool routed, struct error *error)
{
    const struct batch *batch = self->fixture->batch;
    uint32_t count = batch->used.queries;
    memset(self->query_at, 0xff, count * sizeof *self->query_at);
    for (uint32_t query = 0; query < count; query++) {
        uint32_t position = fixture_trace(self->fixture, query).position;
        if (position >= count || self->query_at[position] != NO_ID ||
            (!routed && position != query))
            return FAIL(error, ERROR_WRONG_ANSWER, "query %u had position %u", query, position);
        self->query_at[position] = query;
    }
    for (uint32_t position = 1; routed && !self->fixture->test->rotated && position < count;
         position++) {
        if (bin_of(self, self->query_at[position]) < bin_of(self, self->query_at[position - 1]))
            return FAIL(error, ERROR_WRONG_ANSWER, "position %u is in the wrong bin", position);
    }
    return true;
}

static bool run_and_check(struct knn_test *self, bool routed, bool flushed, struct error *error)
{
    self->fixture->strategy.routing = routed ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    self->fixture->strategy.flushing = flushed ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    if (!fixture_search(self->fixture, error))
        return false;
    uint64_t passed = 0;
    for (uint32_t query = 0; query < self->fixture->batch->used.queries; query++) {
        if (!check_query(self, query, error)) {
            error_wrap(error, "%s query %u, k = %u", flushed ? "flushed" : "unflushed", query,
                       self->expected[query].k);
            return false;
        }
        passed += fixture_trace(self->fixture, query).passed;
    }
    if (flushed && self->fixture->test->must_flush && passed == 0)
        return FAIL(error, ERROR_WRONG_ANSWER, "the flush found nothing");
    return self->fixture->test->chunk_leaves > 0 || self->fixture->test->flat ||
           check_order(self, routed, error);
}

static bool run_flat_and_check(void *self, struct error *error)
{
    return run_and_check(self, false, false, error);
}

static bool test_against_scan(struct fixture *fixture, struct error *error)
{
    struct knn_test self = {.fixture = fixture};
    bool ok = fixture_load_points(fixture, &knn_op, error) && make_batch(&self, error);
    for (const uint32_t *k = fixture->test->ks; ok && *k > 0; k++) {
        for (enum query_kind kind = 0; ok && kind < QUERY_KINDS; kind++)
            ok = add_groups(&self, kind, *k, error);
    }
    /* The seed chooses which run is routed. */
    bool odd = fixture->test->seed % 2 == 1;
    ok = ok &&
         (fixture->test->flat ? fixture_scan_each_way(fixture, run_flat_and_check, &self, error)
                              : run_and_check(&self, odd, false, error) &&
                                    run_and_check(&self, !odd, !fixture->test->unflushed, error));
    free(self.true_ids);
    free(self.true_keys);
    free(self.query_at);
    free(self.expected);
    return ok;
}

static bool trial(struct device *device, const struct variant *variant, bool is_warm_up,
                  struct error *error)
{
    static const uint32_t one_for_each_k_class[] = {10, 100, MAX_KNN_K, 0};
    return trial_on_tree(device, variant, is_warm_up, one_for_each_k_class, error);
}

const struct op knn_op = {
    .id = OP_KNN,
    .name = "nearest neighbours",
    .inputs = IN_POINTS,
    .output = OUT_NEIGHBOURS,
    .reads = READS_LIKE_RESULTS,
    .min_queries = flush_min_queries,
    .scratch = {{sizeof(struct knn_state), 0},
                {sizeof(struct flat_retry), 0},
                {sizeof(cl_uint), 0}},
    .carried = BUFFER_BIT(BUF_NEAREST_CHUNKS),
    .flushes = true,
    .compile = compile_kernels,
    .run = run,
    .compile_flat = flat_compile_nearest,
    .run_flat = flat_run_nearest,
    .test = test_against_scan,
    .trial = trial,
};
