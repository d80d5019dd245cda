#include "daemon/engine/ops/flat.h"

#include <math.h>
#include <stdio.h>

#include "daemon/engine/residency/chunk_scan.h"

/* The flush has no use for its two largest buffers here. */
#define BUF_CANDIDATES BUF_PAIRS
#define BUF_CANDIDATE_KEYS BUF_MASKS

/* A list has room for this many candidates, or for half that and so many for each of the k nearest.
 */
#define LEAST_CAPACITY 2048U
#define CAPACITY_PER_RESULT 12U
/* A retry has at least this many times the room. */
#define CAPACITY_GROWTH 4U
/* Where one point in this many passes, the filter costs more than it saves. */
#define UNFILTERED_PARTS 8U

/* Scanning g times as many points lets about (g - 1) k of them beat the bound, and the margin at
 * most this many times more. */
#define MARGIN_FACTOR_AT_WORST 24
/* Short rounds pass fewer points in all, but for few queries each launch counts for more. */
#define GROWTH 6
#define GROWTH_FOR_FEW 32
#define FIRST_PANELS 4

/* ---- Kernels ---- */

enum filter_build {
    WIDE_BUILD,
    NARROW_BUILD,
};

/* See flat_filter.cl and its products. */
struct filter_shape {
    struct grid grid; /* its elements are jobs */
    uint32_t quads, queries_each;
    uint32_t block_queries, job_queries; /* the fewest and the most in a job */
};

static const struct flat_tuning {
    /* The second is for rows from `long_row` columns, and the third for few queries, if it differs.
     */
    struct filter_shape filter, long_filter, narrow_filter;
    uint32_t long_row;
    struct grid each_row, each_list, keys;
    /* The filter's multiplications that take as long as a byte of a time slice. */
    double products_per_byte;
} tunings[BACKENDS] = {
    [BACKEND_PTX] = {.filter = {{128, 1, 0}, 1, 16, 64, 512},
                     .long_filter = {{128, 1, 0}, 2, 16, 64, 256},
                     .narrow_filter = {{256, 1, 0}, 1, 4, 16, 16},
                     .long_row = 256,
                     .each_row = {64, 1, 0},
                     .each_list = {256, 1, 0},
                     .keys = {KEYS_SHARE, 1, 0},
                     .products_per_byte = 32},
    [BACKEND_PORTABLE] = {.filter = {{32, 1, 0}, 2, 8, 8, 32},
                          .each_row = {64, 1, 0},
                          .each_list = {64, 1, 0},
                          .keys = {64, 1, 0},
                          .products_per_byte = 2},
    [BACKEND_VECTOR] = {.filter = {{1, 1, 2048}, 4, 4, 4, 32},
                        .each_row = {1, 1, 0},
                        .each_list = {1, 1, 0},
                        .keys = {1, 1, 2048},
                        .products_per_byte = 4},
};

static const struct filter_shape *filter_shape_of(enum backend backend, uint32_t dimensions,
                                                  enum filter_build build)
{
    const struct flat_tuning *tuning = &tunings[backend];
    if (build == NARROW_BUILD)
        return &tuning->narrow_filter;
    return tuning->long_row > 0 && dimensions >= tuning->long_row ? &tuning->long_filter
                                                                  : &tuning->filter;
}

static bool compile_with_product(const struct compilation *compilation, const struct source *source,
                                 const struct filter_shape *shape, struct grid grid)
{
    char defines[64];
    snprintf(defines, sizeof defines, "-DQUADS=%uU -DQUERIES_EACH=%uU", shape->quads,
             shape->queries_each);
    return compile_for_tiles(compilation, source, grid, defines);
}

static bool compile_scan(const struct compilation *compilation, const struct source *sink)
{
    const struct variant *variant = compilation->variant;
    const struct flat_tuning *tuning = &tunings[variant->backend];
    const struct filter_shape *narrow = &tuning->narrow_filter,
                              *wide = filter_shape_of(variant->backend, variant->shape.dimensions,
                                                      WIDE_BUILD);
    return compile_with_product(compilation, &flat_quantise_source, wide, tuning->each_row) &&
           compile_with_product(compilation, &flat_filter_source, wide, wide->grid) &&
           (narrow->quads == 0 ||
            compile_with_product(compilation, &flat_filter_source, narrow, narrow->grid)) &&
           compile_for_tiles(compilation, &flat_keys_source, tuning->keys, "") &&
           compile_for_tiles(compilation, sink, tuning->each_list, "");
}

bool flat_compile_nearest(const struct compilation *compilation)
{
    return compile_scan(compilation, &flat_nearest_source);
}

bool flat_compile_ranges(const struct compilation *compilation)
{
    return compile_scan(compilation, &flat_ranges_source);
}

/* ---- The int8 copy ---- */

/* A launch quantises about this many bytes of points, and no more rows than PoCL's grids have. */
#define QUANTISED_BYTES ((size_t)64 << 20)
#define MOST_QUANTISED_ROWS 32768U

bool flat_quantise(const struct device_tree *tree, cl_command_queue queue, struct error *error)
{
    const struct tree_shape *shape = &tree->shape;
    size_t most = MIN(QUANTISED_BYTES / tree_row_size(shape), MOST_QUANTISED_ROWS);
    bool ok = true;
    for (size_t first = 0; ok && first < flat_padded_points(shape); first += most) {
        size_t count = MIN(flat_padded_points(shape) - first, most);
        ok = program_launch(tree->pack->program, queue,
                            CALL(flat_quantise, .points = tree->parts[TREE_TILES],
                                 .point_count = shape->points, .centre = tree->parts[TREE_BASIS],
                                 .first = (cl_uint)first, .count = (cl_uint)count,
                                 .point_codes = tree->packed_points,
                                 .point_terms = tree->packed_scales),
                            count, tree->pack->grid.group, error);
    }
    return ok;
}

/* ---- One group of queries ---- */

/* What a scan does for its op. */
struct flat_job {
    struct kernel_call sink;
    uint32_t k; /* the largest, if it selects the nearest; or else 0 */
};

/* Some of a batch's queries, with one capacity. */
struct attempt {
    cl_mem listed; /* or NULL for all, in the batch's own order */
    cl_mem retries;
    uint32_t queries, capacity;
    bool is_filtered;
};

/* As many of those as are scanned together. */
struct flat_scan {
    const struct exec *exec;
    const struct flat_job *job;
    struct flat_args args;
};

static bool launch(const struct flat_scan *scan, size_t elements, struct kernel_call call)
{
    *(struct flat_args *)call.arguments = scan->args;
    return exec_launch_search(scan->exec, elements, call);
}

/* Launches the jobs from `*first_job` to before `*end_job`, which are the call's own arguments, in
 * time slices. */
static bool launch_jobs(const struct flat_scan *scan, struct kernel_call call, cl_uint *first_job,
                        cl_uint *end_job, double each)
{
    bool ok = true;
    for (cl_uint end = *end_job, count = 0; ok && *first_job < end; *first_job += count) {
        ok = exec_reserve_part(scan->exec, end - *first_job, each, &count);
        *end_job = *first_job + count;
        ok = ok && launch(scan, count, call);
    }
    return ok;
}

/* Launches a kernel that reads each query's list a few times. */
static bool launch_on_lists(const struct flat_scan *scan, struct kernel_call call)
{
    double entries = (double)scan->args.count * (scan->args.capacity + scan->job->k);
    return exec_reserve(scan->exec, 4 * entries * sizeof(cl_uint4)) &&
           launch(scan, scan->args.count, call);
}

static enum filter_build build_for(const struct flat_scan *scan)
{
    const struct strategy *strategy = scan->exec->strategy;
    uint32_t most = tunings[strategy->backend].narrow_filter.block_queries;
    return most > 0 && tristate_resolve(strategy->splitting, scan->args.count <= most)
               ? NARROW_BUILD
               : WIDE_BUILD;
}

static uint32_t greatest_common_divisor(uint32_t a, uint32_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* Steps of the golden ratio spread evenly however few they are, and these meet every panel. */
static uint32_t stride_for(uint32_t panels)
{
    uint32_t stride = (uint32_t)(panels * 0.618);
    while (greatest_common_divisor(panels, stride) != 1)
        stride++;
    return stride;
}

static uint32_t panel_count(const struct flat_scan *scan)
{
    return (uint32_t)(flat_padded_points(&scan->exec->tree->shape) / PANEL);
}

/* Long jobs are the most efficient, while there are enough of them to occupy the device. */
static uint32_t job_queries(const struct flat_scan *scan, const struct filter_shape *shape,
                            uint32_t panels)
{
    uint32_t queries = shape->job_queries;
    while (queries > shape->block_queries &&
           (size_t)panels * howmany(scan->args.count, queries) < exec_width(scan->exec) / 2)
        queries /= 2;
    return queries;
}

/* Filters the scan's panels from `first` to before `end`. */
static bool filter(const struct flat_scan *scan, uint32_t first, uint32_t end)
{
    const struct exec *exec = scan->exec;
    enum backend backend = exec->strategy->backend;
    uint32_t dimensions = exec->tree->shape.dimensions;
    enum filter_build build = build_for(scan);
    uint32_t queries = job_queries(scan, filter_shape_of(backend, dimensions, build), end - first);
    uint32_t jobs_each = howmany(scan->args.count, queries);
    struct flat_filter_args args = {
        .point_codes = exec->tree->packed_points,
        .query_codes = exec_buffer(exec, BUF_QUERY_CODES),
        .stride = stride_for(panel_count(scan)),
        .first_job = first * jobs_each,
        .end_job = end * jobs_each,
        .job_queries = queries,
    };
    /* Testing a product takes about as long as two steps of making it. */
    double columns = CODE_COLUMNS(dimensions) + 2.0 * CODE_STEP;
    double each =
        PANEL * columns * (1 + MIN(scan->args.count, queries) / tunings[backend].products_per_byte);
    return launch_jobs(scan, (struct kernel_call){&flat_filter_kernel, &args, build},
                       &args.first_job, &args.end_job, each);
}

/* The first round passes every point, as there is no bound yet. Each later one scans several times
 * as many points as all before it. */
static bool filter_in_rounds(const struct flat_scan *scan)
{
    uint32_t k = scan->job->k, capacity = scan->args.capacity, panels = panel_count(scan);
    bool is_few =
        scan->args.count <= tunings[scan->exec->strategy->backend].narrow_filter.block_queries;
    double most = fmin(fmax((double)capacity / (MARGIN_FACTOR_AT_WORST * k), 2),
                       is_few ? GROWTH_FOR_FEW : GROWTH);
    double first = fmin(fmax(ceil(2.0 * k / PANEL), FIRST_PANELS), MIN(capacity / PANEL, panels));
    double growth = pow(panels / first, 1 / fmax(ceil(log(panels / first) / log(most)), 1));
    bool ok = true;
    for (uint32_t round = 0, done = 0; ok && done < panels; round++) {
        uint32_t end = (uint32_t)fmin(ceil(first * pow(growth, round)), panels);
        ok = filter(scan, done, end) && launch_on_lists(scan, CALL(flat_tighten, .flat = {0}));
        done = end;
    }
    return ok;
}

static double row_size(const struct flat_scan *scan)
{
    return (double)MAX(tree_row_size(&scan->exec->tree->shape), 64);
}

static bool scan_filtered(const struct flat_scan *scan)
{
    uint32_t count = scan->args.count, capacity = scan->args.capacity;
    double list_size = capacity * row_size(scan);
    /* Enough jobs to occupy the device, of which even an eighth as many full ones fit a slice. */
    double width = exec_width(scan->exec);
    double shares = fmax(width / count, list_size * width / 8 / exec_slice(scan->exec));
    struct flat_keys_args keys = {.shares = (cl_uint)ceil(fmin(shares, capacity / 32.0))};
    keys.end_job = count * keys.shares;
    return (scan->job->k > 0 ? filter_in_rounds(scan) : filter(scan, 0, panel_count(scan))) &&
           launch_jobs(scan, (struct kernel_call){&flat_keys_kernel, &keys, 0}, &keys.first_job,
                       &keys.end_job, list_size / keys.shares) &&
           launch_on_lists(scan, scan->job->sink);
}

static bool scan_unfiltered(const struct flat_scan *scan)
{
    struct flat_all_keys_args args = {0};
    bool ok = true;
    for (cl_uint points = scan->args.point_count; ok && args.first < points;
         args.first += args.length) {
        args.length = MIN(points - args.first, scan->args.capacity);
        args.first_job = 0;
        args.end_job =
            howmany(scan->args.count, UNFILTERED_QUERIES) * howmany(args.length, KEYS_SHARE);
        ok = launch_jobs(scan, (struct kernel_call){&flat_all_keys_kernel, &args, 0},
                         &args.first_job, &args.end_job,
                         UNFILTERED_QUERIES * KEYS_SHARE * row_size(scan)) &&
             launch_on_lists(scan, scan->job->sink);
    }
    return ok;
}

/* ---- A batch ---- */

static cl_mem key_ranges_of(const struct exec *exec)
{
    return op_has(exec->slot->batch.op, IN_KEY_RANGES) ? exec_buffer(exec, BUF_KEY_RANGES) : NULL;
}

static struct flat_scan scan_of(const struct exec *exec, const struct flat_job *job, cl_mem retries)
{
    return (struct flat_scan){
        exec,
        job,
        {.centre = exec->tree->parts[TREE_BASIS],
         .point_count = exec->tree->shape.points,
         .point_terms = exec->tree->packed_scales,
         .scanned = exec_buffer(exec, BUF_SCANNED),
         .tests = exec_buffer(exec, BUF_TESTS),
         .candidates = exec_buffer(exec, BUF_CANDIDATES),
         .keys = exec_buffer(exec, BUF_CANDIDATE_KEYS),
         .counters = exec_buffer(exec, BUF_COUNTERS),
         .retries = retries},
    };
}

/* The most that one query's list could have. */
static uint32_t most_capacity(const struct exec *exec)
{
    size_t padded = flat_padded_points(&exec->tree->shape);
    return (uint32_t)MIN(MIN(slot_candidates(exec->slot), MAX_CAPACITY), padded);
}

/* Leaves the counters on the host. */
static bool run_attempt(const struct exec *exec, const struct flat_job *job,
                        struct attempt *attempt)
{
    uint32_t room = slot_candidates(exec->slot);
    uint32_t together = MIN(room / MIN(attempt->capacity, most_capacity(exec)),
                            slot_most_scanned(exec->slot, exec->tree->shape.dimensions));
    together -= together > FILTER_QUERIES ? together % FILTER_QUERIES : 0;
    struct flat_scan scan = scan_of(exec, job, attempt->retries);
    attempt->capacity = MIN(room / MIN(together, attempt->queries), most_capacity(exec));
    scan.args.capacity = attempt->capacity;

    bool ok = true;
    for (cl_uint first = 0; ok && first < attempt->queries; first += scan.args.count) {
        scan.args.count = MIN(attempt->queries - first, together);
        ok = launch(&scan, scan.args.count,
                    CALL(flat_begin, .listed = attempt->listed, .first = first,
                         .key_ranges = key_ranges_of(exec), .selects = job->k > 0,
                         .query_codes = exec_buffer(exec, BUF_QUERY_CODES))) &&
             (attempt->is_filtered ? scan_filtered(&scan) : scan_unfiltered(&scan));
    }
    return ok && exec_read_counters(exec) != NULL;
}

/* The attempt for those queries that overflowed in the last one. */
static struct attempt retry_of(const struct exec *exec, const struct attempt *last)
{
    const struct round_counters *counters = slot_counters(exec->slot);
    double needed = (double)PANEL * counters->overflow / MAX(counters->unfinished, 1);
    double capacity = fmax(2 * needed, CAPACITY_GROWTH * last->capacity);
    bool is_filtered = last->capacity < most_capacity(exec) && needed < most_capacity(exec) &&
                       needed * UNFILTERED_PARTS < exec->tree->shape.points;
    return (struct attempt){
        .listed = last->retries,
        .retries =
            exec_buffer(exec, BUF_SCRATCH + (last->retries == exec_buffer(exec, BUF_SCRATCH))),
        .queries = counters->unfinished,
        .capacity = is_filtered ? (uint32_t)fmin(capacity, MAX_CAPACITY) : last->capacity,
        .is_filtered = is_filtered,
    };
}

/* A radius search asks again for its long lists, and gives the other queries empty ranges. */
static uint32_t count_wanting(const struct exec *exec)
{
    const struct batch *batch = &exec->slot->batch;
    uint32_t count = batch->used.queries;
    for (uint32_t i = 0; op_has(batch->op, IN_KEY_RANGES) && i < batch->used.queries; i++)
        count -= key_range_is_empty(&batch->key_ranges[i]);
    return count;
}

static bool scan_batch(const struct exec *exec, const struct flat_job *job)
{
    struct attempt attempt = {
        .retries = exec_buffer(exec, BUF_SCRATCH),
        .queries = count_wanting(exec),
        .capacity = MAX(LEAST_CAPACITY, LEAST_CAPACITY / 2 + CAPACITY_PER_RESULT * job->k),
        .is_filtered = exec->strategy->quantising != TRISTATE_NEVER,
    };
    if (attempt.queries < exec->queries) {
        attempt.listed = exec_buffer(exec, BUF_SCRATCH + 1);
        const struct flat_scan scan = scan_of(exec, job, attempt.listed);
        if (!exec_clear(exec, BUF_COUNTERS, sizeof(struct round_counters)) ||
            !launch(&scan, 1, CALL(flat_list_queries, .key_ranges = key_ranges_of(exec))))
            return false;
    }
    for (; attempt.queries > 0; attempt = retry_of(exec, &attempt)) {
        if (!run_attempt(exec, job, &attempt))
            return false;
    }
    return true;
}

bool flat_scan_ranges(const struct exec *exec, struct kernel_call sink)
{
    return scan_batch(exec, &(struct flat_job){sink, 0});
}

bool flat_pass(struct exec *exec, bool (*step)(struct exec *exec))
{
    return exec->resident->shape.points == 0 || count_wanting(exec) == 0 ||
           chunk_scan_all(exec, step);
}

static bool select_nearest(struct exec *exec)
{
    const struct batch *batch = &exec->slot->batch;
    struct flat_job job = {CALL(flat_merge, .flat = {0}), 0};
    bool has_ranges = op_has(batch->op, IN_KEY_RANGES);
    for (uint32_t i = 0; i < (has_ranges ? batch->used.queries : batch->used.groups); i++)
        job.k = MAX(job.k, has_ranges ? batch->key_ranges[i].results : batch->groups[i].k);
    return scan_batch(exec, &job);
}

bool flat_run_nearest(struct exec *exec)
{
    struct slot *slot = exec->slot;
    slot->header_is_zero = false;
    return slot_fill(slot, BUF_OUTPUT, NO_ID, slot_output_size(slot, exec->resident->shape.type),
                     exec->error) &&
           flat_pass(exec, select_nearest) && exec_download(exec);
}
