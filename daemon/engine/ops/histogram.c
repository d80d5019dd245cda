/* OP_HISTOGRAM: histograms of some columns. Each group is one histogram query, with k results: see
 * kernels/histogram/histogram.cl. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "daemon/engine/ops/range.h"
#include "daemon/engine/selftest/fixture.h"
#include "daemon/engine/selftest/trial.h"
#include "daemon/index/histogram.h"

/* Finding a value's bin takes up to this many times as long as reading it. */
#define BINNING_WEIGHT 4
/* A driver keeps some of a work-group's local memory for itself. */
#define RESERVED_MEMORY 1024

enum histogram_build {
    LOCAL_BINS,
    SPILLED_BINS,
};

static const struct {
    struct grid grid; /* it has a limit, and its `per_group` is a power of two */
    uint32_t memory;  /* the most local memory that is worth a work-group's filling */
} tunings[BACKENDS] = {
    [BACKEND_PTX] = {{256, 256, 4224}, 48 << 10},
    [BACKEND_PORTABLE] = {{256, 1024, 128}, 32 << 10},
    [BACKEND_VECTOR] = {{1, 1024, 512}, 256 << 10},
};

/* The local memory that a work-group has for bins. */
static uint64_t bin_memory(const struct device *device, enum backend backend)
{
    uint64_t memory = MIN(device->info.local_memory, tunings[backend].memory);
    return memory - MIN(memory, RESERVED_MEMORY);
}

/* How many results, each an edge and a bin, fit there. */
static uint32_t local_results(const struct resident *resident)
{
    uint64_t memory = bin_memory(resident->device, resident->strategy->backend);
    return (uint32_t)(memory / (scalar_size(resident->shape.type) + sizeof(cl_uint)));
}

static bool compile_kernels(const struct compilation *compilation)
{
    enum backend backend = compilation->variant->backend;
    const struct tree_shape *shape = &compilation->variant->shape;
    uint64_t memory = bin_memory(compilation->device, backend);
    uint64_t pages = (memory - MIN(memory, BIN_CACHE_OVERHEAD)) / CACHED_PAGE_SIZE;
    /* A launch counts its own work-groups. */
    const struct grid grid = {tunings[backend].grid.group, 1, 0};
    bool f64 = compiles_f64(compilation), periodic = shape->periodic;
    return compile(compilation, &histogram_source, grid,
                   "-DF64=%d -DPERIODIC=%d -DFLAT=%d -DSPILLED=0", f64, periodic, shape->flat) &&
           compile(compilation, &histogram_source, grid,
                   "-DF64=%d -DPERIODIC=%d -DFLAT=%d -DSPILLED=1 -DCACHED_PAGES=%uU", f64, periodic,
                   shape->flat, (unsigned)MAX(pages, 1));
}

/* A work-group's share is a power of two, and so a subtree, whose values lie close together. */
static struct grid grid_for(const struct grid *usual, size_t strips)
{
    struct grid grid = {usual->group, usual->per_group, 0};
    while (grid_groups(&grid, strips) > usual->most)
        grid.per_group *= 2;
    return grid;
}

/* Reads every point once, for the run of a query's columns that `args` names. */
static bool make_pass(const struct exec *exec, struct column_histogram_args args, uint32_t filters)
{
    const struct tree_shape *shape = &exec->tree->shape;
    bool spills = args.results > local_results(exec->resident);
    size_t own_bins = spills ? 1 : args.results; /* OpenCL has no empty arrays */
    args.edges = own_bins * scalar_size(shape->type);
    args.bins = own_bins * sizeof(cl_uint);

    size_t strips = STRIPS((size_t)shape->tiles), columns = args.last - args.first + 1 + filters;
    /* In a flat index, each value is in a cache line of its own. */
    size_t value_size = shape->flat ? 64 : scalar_size(shape->type);
    double strip_size = (double)(columns * BINNING_WEIGHT * STRIP * value_size);
    const struct grid grid = grid_for(&tunings[exec->strategy->backend].grid,
                                      (size_t)fmin((double)strips, exec_slice(exec) / strip_size));
    args.share = grid.per_group;

    const struct kernel_call call = {&column_histogram_kernel, &args,
                                     spills ? SPILLED_BINS : LOCAL_BINS};
    cl_uint groups = (cl_uint)grid_groups(&grid, strips);
    bool ok = true;
    for (cl_uint count = 0; ok && args.first_group < groups; args.first_group += count)
        ok = exec_reserve_part(exec, groups - args.first_group, args.share * strip_size, &count) &&
             exec_launch(exec, count, call);
    return ok;
}

/* Takes as many columns at a time as local memory holds. One that is too large goes alone. */
static bool count_columns(const struct exec *exec, const struct histogram_query *query,
                          struct column_histogram_args args)
{
    const struct bin_spec *specs = histogram_bin_specs(query);
    uint32_t room = local_results(exec->resident);
    for (; args.first < query->bin_specs; args.first = args.last + 1) {
        args.last = args.first;
        args.results = specs[args.last].results;
        while (args.last + 1 < query->bin_specs &&
               args.results + specs[args.last + 1].results <= room)
            args.results += specs[++args.last].results;
        if (!make_pass(exec, args, query->filters))
            return false;
        args.first_result += args.results;
    }
    return true;
}

static bool count_all(struct exec *exec)
{
    const struct batch *batch = &exec->slot->batch;
    const uint64_t *words = batch->queries;
    struct column_histogram_args args = {
        .tiles = exec->tree->parts[TREE_TILES],
        .periods = exec->tree->parts[TREE_PERIODS],
        .dimensions = exec->tree->shape.dimensions,
        .points = exec->tree->shape.points,
        .input = exec_buffer(exec, BUF_INPUT),
        .all_edges = exec_buffer(exec, BUF_EDGES),
        .output = exec_buffer(exec, BUF_OUTPUT),
        .traces = exec_traces(exec),
    };
    bool ok = true;
    for (; ok && args.query < batch->used.groups; args.query++) {
        const struct histogram_query *query =
            (const struct histogram_query *)(words + args.request_at);
        args.first_result = batch->groups[args.query].first_result;
        ok = count_columns(exec, query, args);
        args.request_at += (cl_uint)(histogram_query_size(query) / sizeof *words);
    }
    return ok;
}

static bool run(struct exec *exec)
{
    return exec_clear_results(exec) && chunk_scan_all(exec, count_all) && exec_download(exec);
}

/* ---- The test ----
 *
 * For each number of bins, one batch has a query of every column, and one of a column inside a box.
 */

#define QUERIES 2
#define FILTERS 2

struct histogram_test {
    struct fixture *fixture;
    double *edges;    /* of the column in hand */
    uint64_t *totals; /* [result]: what the batch should come to */
};

static uint32_t columns_of(const struct fixture *fixture)
{
    uint32_t all = fixture->points.space.dimensions, most = fixture->test->most_columns;
    return most > 0 ? MIN(all, most) : all;
}

static double any_value(struct fixture *fixture, uint32_t column)
{
    const struct points *points = &fixture->points;
    return points->count == 0
               ? 0
               : scan_value(points, random_below(&fixture->random, points->count), column);
}

static struct scan_range any_range(struct fixture *fixture, uint32_t column)
{
    double one = any_value(fixture, column), other = any_value(fixture, column);
    return (struct scan_range){column, fmin(one, other), fmax(one, other)};
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Even bins from one point to another; or edges that all have points right on them, with or without
 * open ends. Some coincide, as a client's may once they are rounded. */
static void draw_edges(struct fixture *fixture, uint32_t column, uint32_t bins, double *edges)
{
    const struct scan_range range = any_range(fixture, column);
    for (uint32_t i = 0; i <= bins; i++)
        edges[i] = column % 3 == 0 ? range.low + (range.high - range.low) * i / bins
                                   : any_value(fixture, column);
    qsort(edges, bins + 1, sizeof *edges, compare);
    if (column % 3 == 2) {
        edges[0] = -INFINITY;
        edges[bins] = INFINITY;
    }
}

/* Adds a query of the first so many columns. */
static void add_query(struct histogram_test *self, uint32_t columns, uint32_t bins,
                      const struct scan_range *ranges, uint32_t range_count)
{
    struct fixture *fixture = self->fixture;
    struct batch *batch = fixture->batch;
    uint32_t first = batch->used.results, results = columns * (bins + SPARE_RESULTS);
    size_t size = histogram_query_size(&(struct histogram_query){columns, range_count});
    struct histogram_writer writer = {
        .space = &fixture->points.space,
        .query = batch_add(batch, size, 1, results, (struct query_group){.k = results}),
        .edges = batch->edges + first,
    };
    *writer.query = (struct histogram_query){0};
    memset(self->totals + first, 0, results * sizeof *self->totals);
    for (uint32_t column = 0; column < columns; column++) {
        draw_edges(fixture, column, bins, self->edges);
        scan_column(&fixture->points, column, ranges, range_count, self->edges, bins + 1,
                    self->totals + first + writer.results + BIN_BELOW);
        histogram_add_bins(&writer, column, self->edges, bins);
    }
    for (const struct scan_range *range = ranges; range < ranges + range_count; range++)
        histogram_add_filter(&writer, range->column, range->low, range->high);
}

/* All columns that local memory has room for share a pass. */
static bool check_trace(const struct fixture *fixture, uint32_t bins, struct error *error)
{
    uint32_t columns = columns_of(fixture);
    uint32_t at_once = local_results(fixture->residents[0]) / (bins + SPARE_RESULTS);
    struct trace trace = fixture_trace(fixture, 0);
    return (at_once == 0 ? trace.passes == 0 && trace.spills == columns
                         : trace.passes == howmany(columns, at_once) && trace.spills == 0) ||
           FAIL(error, ERROR_WRONG_ANSWER, "%u bins took %u passes, and %u that spilled", bins,
                trace.passes, trace.spills);
}

static bool try_bins(struct histogram_test *self, uint32_t bins, struct error *error)
{
    struct fixture *fixture = self->fixture;
    struct batch *batch = fixture->batch;
    uint32_t columns = columns_of(fixture);
    const struct scan_range box[FILTERS] = {any_range(fixture, columns - 1),
                                            {0, -INFINITY, any_value(fixture, 0)}};
    batch_clear(batch, &histogram_op);
    add_query(self, columns, bins, box, 0);
    add_query(self, 1, bins, box, FILTERS);
    if (!fixture_search(fixture, error))
        return false;
    for (uint32_t i = 0; i < batch->used.results; i++) {
        if (batch->totals[i] != self->totals[i])
            return FAIL(error, ERROR_WRONG_ANSWER,
                        "with %u bins, total %u is %" PRIu64 ", but a scan finds %" PRIu64, bins, i,
                        batch->totals[i], self->totals[i]);
    }
    return fixture->test->chunk_leaves > 0 || check_trace(fixture, bins, error);
}

static bool test_against_scan(struct fixture *fixture, struct error *error)
{
    if (!fixture_load_points(fixture, &histogram_op, error))
        return false;
    uint32_t columns = columns_of(fixture), most = 1;
    for (const uint32_t *bins = fixture->test->ks; *bins > 0; bins++)
        most = MAX(most, *bins);
    const struct batch_size size = {
        QUERIES, QUERIES, (columns + 1) * (most + SPARE_RESULTS),
        QUERIES * histogram_query_size(&(struct histogram_query){columns, FILTERS})};
    struct histogram_test self = {fixture, calloc(most + 1, sizeof *self.edges),
                                  calloc(size.results, sizeof *self.totals)};
    bool ok = ((self.edges != NULL && self.totals != NULL) || error_no_memory(error)) &&
              fixture_make_batch(fixture, &histogram_op, size, error);
    for (const uint32_t *bins = fixture->test->ks; ok && *bins > 0; bins++)
        ok = try_bins(&self, *bins, error);
    free(self.totals);
    free(self.edges);
    return ok;
}

static bool trial(struct device *device, const struct variant *variant, bool is_warm_up,
                  struct error *error)
{
    static const uint32_t one_for_each_build[] = {20, 40000, 0};
    return trial_on_tree(device, variant, is_warm_up, one_for_each_build, error);
}

const struct op histogram_op = {
    .id = OP_HISTOGRAM,
    .name = "histograms",
    .inputs = IN_EDGES,
    .output = OUT_TOTALS,
    .reads = READS_EVERYTHING,
    .max_results = MAX_HISTOGRAM_RESULTS,
    .parallelism = range_parallelism,
    .compile = compile_kernels,
    .run = run,
    .test = test_against_scan,
    .trial = trial,
};
