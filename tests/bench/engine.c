/* knnd-bench-engine: times the device alone. Queries start there in the order of their file, and
 * results end there; routing, the flush, ids and the tie rule are all counted. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/pool.h"
#include "base/resources.h"
#include "client/cli/describe.h"
#include "client/formats/console.h"
#include "client/formats/table.h"
#include "daemon/engine/exec.h"
#include "daemon/engine/residency/builder.h"
#include "daemon/index/flat/flat.h"
#include "daemon/index/scan.h"
#include "daemon/index/space.h"

#define EXIT_USAGE 2
#define CHECKED 16
#define MAX_RESULTS (UINT32_C(1) << 27)
#define MAX_RUNS 15
#define LIST_ROOM 128

static const char usage[] =
    "Usage: knnd-bench-engine POINTS QUERIES|--self [-k K | --radius R] [--metric METRIC]\n"
    "                         [--device DEVICE] [--batch N] [--seconds S] [--json]\n"
    "Times one batch of the first N queries (default: all, up to 2^27 results), and checks\n"
    "a sample by a scan. It repeats the batch up to 15 times, or for S seconds (default: 1),\n"
    "and likewise a build on the device. With --self, the queries are the points themselves.\n"
    "A radius has room for 128 neighbours a query, as in the first pass of a flat index.\n";

struct settings {
    const char *points, *queries, *device, *metric, *radius;
    uint64_t k, batch;
    double seconds;
    bool self, json, help;
};

struct bench {
    struct points points, queries;
    const struct op *op;
    double radius; /* infinite for the k nearest */
    struct device *device;
    struct strategy strategy;
    struct dataset data;
    struct resident *resident;
    struct slot *slot;
    struct conversion self_join;
    double build_seconds, seconds;
    double load_seconds; /* from points on the host to a tree there too, with the choice of axes */
    double tiles, leaves, passed; /* in all */
};

#define AT(member) OPTION_FIELD(struct settings, member)

static bool parse(struct settings *settings, int argc, char **argv)
{
    static const struct option_spec options[] = {
        {"-k", "K", &option_size, AT(k), .min = 1, .max = MAX_K},
        {"--radius", "R", &option_text, AT(radius)},
        {"--metric", "METRIC", &option_text, AT(metric)},
        {"--batch", "N", &option_size, AT(batch), .min = 1, .max = UINT32_MAX},
        {"--seconds", "S", &option_seconds, AT(seconds)},
        {"--device", "DEVICE", &option_text, AT(device)},
        {"--self", NULL, &option_flag, AT(self)},
        {"--json", NULL, &option_flag, AT(json)},
        {"--help", NULL, &option_flag, AT(help), .letter = "-h"},
        {0},
    };
    *settings = (struct settings){
        .device = "auto", .metric = "euclidean", .k = 10, .batch = UINT32_MAX, .seconds = 1};
    struct option_reader reader = {options, settings, .argc = argc, .argv = argv};
    struct option_arg arg;
    struct error error;
    int operands = 0;
    for (enum option_event event; (event = option_next(&reader, &arg)) != OPTION_END;) {
        if (event == OPTION_OPERAND)
            *(operands++ == 0 ? &settings->points : &settings->queries) = arg.word;
        else if (event != OPTION_STORED && !option_error(event, &arg, &error))
            return COMPLAIN("%s", error.message);
    }
    if (settings->help)
        exit(fputs(usage, stdout) < 0);
    if (!device_choice_is_valid(settings->device))
        return COMPLAIN("expected auto, gpu, cpu or a number, not '%s'", settings->device);
    settings->k = settings->radius != NULL ? LIST_ROOM : settings->k;
    return operands == (settings->self ? 1 : 2);
}

/* In the type of `like`, if that is not NULL. */
static bool read_points(struct points *points, const char *strategy, size_t most,
                        const struct points *like)
{
    struct coordinate_spec spec = {0};
    if (like != NULL)
        spec.type = like->space.type == SCALAR_F32 ? KNND_F32 : KNND_F64;
    struct table *table = table_open(strategy, &(struct table_options){0});
    size_t rows;
    bool is_open = table != NULL && coordinates_resolve(table, &spec);
    void *values = is_open ? table_read_all(table, most, &rows) : NULL;
    bool ok = values != NULL;
    if (ok) {
        struct error error;
        points->space.type = table->type == KNND_F32 ? SCALAR_F32 : SCALAR_F64;
        points->space.dimensions = table->coords.count;
        if (points->space.dimensions > MAX_DIMENSIONS)
            ok = COMPLAIN("%s: it has more than %d dimensions", strategy, MAX_DIMENSIONS);
        else if (like != NULL && like->space.dimensions != points->space.dimensions)
            ok = COMPLAIN("%s: it has %u dimensions, but the points have %u", strategy,
                          points->space.dimensions, like->space.dimensions);
        else if (like != NULL && rows == 0)
            ok = COMPLAIN("%s: there are no queries to time", strategy);
        else if (!points_append(points, points->space.type, values, rows, false, &error))
            ok = COMPLAIN("%s: %s", strategy, error.message);
    }
    free(values);
    table_close(table);
    return ok;
}

static double seconds_since(uint64_t start)
{
    return (double)(clock_now() - start) / SECOND;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, compare_doubles);
    return times[count / 2];
}

/* Replaces the tree, and `built` if the device builds it. Returns the seconds of the build itself,
 * which start once the points are where it runs; or 0. */
static double build(struct bench *bench, struct target target, struct device_tree **built,
                    struct error *error)
{
    const struct points *points = &bench->points;
    tree_destroy(bench->data.tree);
    device_tree_destroy(*built);
    uint64_t begun = clock_now();
    struct tree_shape shape =
        tree_choose_shape(points, target.strategy->shape_choice, cores_available());
    bool on_device = builder_scratch_size(&target.device->info, target.strategy, &shape) > 0;
    struct builder *builder =
        on_device ? builder_create(target, points, shape.rotated, NULL, error) : NULL;

    uint64_t start = clock_now();
    *built = builder_finish(builder);
    bench->data.tree = on_device ? NULL
                       : shape.flat
                           ? flat_build(points, cores_available(), error)
                           : tree_build(points, shape.rotated, cores_available(), NULL, error);
    double seconds = seconds_since(start);
    if (*built != NULL && (bench->data.tree = device_tree_fetch(*built, NULL, error)) != NULL)
        tree_measure(bench->data.tree);
    bench->load_seconds = seconds_since(begun);
    return bench->data.tree != NULL ? seconds : 0;
}

/* A device's first build, which may have to compile, is not timed. */
static bool time_builds(struct bench *bench, double limit, struct error *error)
{
    const struct target target = {bench->device, &bench->strategy, NULL};
    struct device_tree *built = NULL;
    double times[MAX_RUNS] = {build(bench, target, &built, error)};
    size_t runs = 0;
    for (uint64_t begun = clock_now(); built != NULL && bench->data.tree != NULL &&
                                       runs < MAX_RUNS &&
                                       (runs == 0 || seconds_since(begun) < limit);)
        times[runs++] = build(bench, target, &built, error);
    if (bench->data.tree == NULL) {
        device_tree_destroy(built);
        return false;
    }
    bench->build_seconds = median(times, MAX(runs, 1));
    bench->data.kind = kind_of_tree(&bench->data.tree->shape);
    bench->resident =
        resident_create(target, &bench->data, (struct chunking){0}, bench->op, built, error);
    return bench->resident != NULL;
}

static bool set_up(struct bench *bench, const struct settings *settings, struct error *error)
{
    bench->device = device_open(settings->device, error);
    if (bench->device == NULL ||
        !strategy_choose(&bench->strategy, &bench->device->info, getenv("KNND_TEST_PATH"), error) ||
        !time_builds(bench, settings->seconds, error))
        return false;

    const struct points *queries = &bench->queries;
    size_t row_size = points_row_size(queries);
    const struct key_converter converter = key_converter_for(&queries->space);
    struct query_group group = {.k = (uint32_t)settings->k,
                                .max_key = largest_key_within(&converter, bench->radius),
                                .first_excluded = settings->self ? 0 : NO_ID};
    const struct slot_plan plan = {
        .capacity = {1, queries->count, queries->count * group.k, queries->count * row_size},
        .leaves = bench->data.tree->shape.leaves,
        .pairs = slot_pairs_for(&bench->device->info),
        .traced = true,
        .converts = settings->self && bench->resident->tree->positions != NULL,
        .only_op = bench->op,
    };
    bench->slot = slot_create(bench->device, &plan, error);
    if (bench->slot == NULL)
        return false;
    batch_clear(&bench->slot->batch, bench->op);
    memcpy(batch_add(&bench->slot->batch, queries->count * row_size, queries->count,
                     plan.capacity.results, group),
           queries->values, queries->count * row_size);
    for (uint32_t i = 0; op_has(bench->op, IN_KEY_RANGES) && i < queries->count; i++)
        key_range_set(&bench->slot->batch.key_ranges[i], group.max_key, settings->self ? i : NO_ID,
                      i * group.k, group.k);
    if (plan.converts) {
        bench->self_join = (struct conversion){.queries = queries->count, .source = ROWS_OWN};
        batch_convert(&bench->slot->batch, &bench->self_join);
        if (!resident_compile(bench->resident, &convert_op, error))
            return false;
    }
    return slot_upload(bench->slot, error) && slot_wait(bench->slot, error);
}

static bool search(struct bench *bench, struct error *error)
{
    return exec_on_device(bench->slot, bench->resident, error);
}

/* The first run, which may have to compile, is traced and not timed. */
static bool count_work(struct bench *bench, struct error *error)
{
    size_t count = bench->queries.count;
    bench->strategy.traced = true;
    bool ok = search(bench, error) &&
              slot_fetch(bench->slot, BUF_TRACES, count * sizeof(struct trace), error) &&
              slot_wait(bench->slot, error);
    bench->strategy.traced = false;
    const struct trace *traces = bench->slot->host[BUF_TRACES];
    for (size_t i = 0; ok && i < count; i++) {
        bench->tiles += traces[i].tiles;
        bench->leaves += traces[i].leaves;
        bench->passed += traces[i].passed;
    }
    /* So that the check is of the timed runs' own results. */
    return ok && slot_poison(bench->slot, error) && slot_wait(bench->slot, error);
}

static bool time_runs(struct bench *bench, double limit, struct error *error)
{
    double times[MAX_RUNS];
    size_t runs = 0;
    for (uint64_t begun = clock_now();
         runs == 0 || (runs < MAX_RUNS && seconds_since(begun) < limit);) {
        uint64_t start = clock_now();
        if (!search(bench, error))
            return false;
        times[runs++] = seconds_since(start);
    }
    bench->seconds = median(times, runs);
    return true;
}

struct row_check {
    struct job job;
    const struct bench *bench;
    size_t row;
    struct error error; /* its code is ERROR_NONE if the answer is right */
};

static void check_row(struct job *job)
{
    struct row_check *check = CONTAINER_OF(job, struct row_check, job);
    const struct points *queries = &check->bench->queries;
    const struct batch *batch = &check->bench->slot->batch;
    uint32_t k = batch->groups->k;
    uint32_t own = batch->groups->first_excluded == NO_ID ? NO_ID : (uint32_t)check->row;
    const struct scan_query query = {points_row(queries, check->row), k + 1, check->bench->radius,
                                     own};
    double keys[MAX_K + 1];
    uint32_t ids[MAX_K + 1], found = scan_nearest(&check->bench->points, &query, keys, ids);
    /* A list that has no room gets nothing. */
    found = found <= k ? found : batch->op == &range_list_op ? 0 : k;
    if (!scan_matches(queries->space.type, k,
                      (const char *)batch->keys + check->row * k * scalar_size(queries->space.type),
                      batch->ids + check->row * k, found, keys, ids, &check->error))
        error_wrap(&check->error, "wrong answer to query %zu", check->row);
}

static bool check_sample(struct bench *bench, struct error *error)
{
    if (!slot_download(bench->slot, bench->queries.space.type, error) ||
        !slot_wait(bench->slot, error))
        return false;
    struct pool *pool = pool_create(cores_available());
    if (pool == NULL)
        return error_no_memory(error);
    struct row_check checks[CHECKED];
    size_t count = MIN(CHECKED, bench->queries.count);
    for (size_t i = 0; i < count; i++) {
        checks[i] = (struct row_check){.job.run = check_row,
                                       .bench = bench,
                                       .row = (i + 1) * bench->queries.count / count - 1};
        pool_submit(pool, &checks[i].job);
    }
    pool_finish(pool);
    for (size_t i = 0; i < count; i++) {
        if (checks[i].error.code != ERROR_NONE)
            return FAIL(error, checks[i].error.code, "%s", checks[i].error.message);
    }
    return true;
}

static size_t index_bytes(const struct bench *bench)
{
    const struct device_tree *tree = bench->resident->tree;
    return device_tree_size(&bench->device->info, &tree->shape, &bench->strategy) +
           (tree->positions != NULL ? tree->rows * sizeof(cl_uint) : 0);
}

/* Operations are those on points, with a node as a tile: three for each column of an exact key and
 * two in a matrix. */
static void report(const struct bench *bench, const struct settings *settings)
{
    const struct tree_shape *shape = &bench->data.tree->shape;
    double queries = bench->queries.count, filtered = bench->leaves * LEAF;
    bool quantised = bench->resident->filter == FILTER_F16;
    double candidates = bench->passed * (shape->flat ? 1 : GROUP8);
    double exact = bench->tiles * TILE + candidates + (quantised ? 0 : filtered);
    double products = shape->flat ? queries * (double)flat_codes_size(shape) : 0;
    uint32_t columns = 8 * F16_STEPS(shape->dimensions);
    describe_print(
        must(json_pack(
            "{so ss sb sb sf sI sf sf sf sI sI sf sf sf sf sf sf sI}", "device",
            describe_text(bench->device->info.name), "walk",
            backend_tuning(bench->strategy.backend)->name, "flat", shape->flat, "rotated",
            shape->rotated, "queries_per_s", queries / bench->seconds, "queries",
            (json_int_t)queries, "seconds", bench->seconds, "build_seconds", bench->build_seconds,
            "load_seconds", bench->load_seconds, "device_bytes", (json_int_t)index_bytes(bench),
            "build_scratch_bytes",
            (json_int_t)builder_scratch_size(&bench->device->info, &bench->strategy, shape),
            "tiles_per_query", bench->tiles / queries, "leaves_per_query", bench->leaves / queries,
            "candidates_per_query", candidates / queries, "operations",
            3 * exact * shape->dimensions, "half_operations",
            quantised ? 2 * filtered * columns : 0, "int8_operations", 2 * products, "checked",
            (json_int_t)MIN(CHECKED, bench->queries.count))),
        settings->json);
}

static bool choose_question(struct bench *bench, const struct settings *settings)
{
    enum metric metric = 0;
    while (metric < METRICS && strcmp(metric_name(metric), settings->metric) != 0)
        metric++;
    if (metric == METRICS || metric == METRIC_SPHERE)
        return COMPLAIN("expected euclidean, manhattan, chebyshev, cosine or dot, not '%s'",
                        settings->metric);
    bench->points.space.metric = bench->queries.space.metric = metric;
    bench->op = settings->radius != NULL  ? &range_list_op
                : settings->k > MAX_KNN_K ? &knn_select_op
                                          : &knn_op;
    char *end = "";
    bench->radius = settings->radius != NULL ? strtod(settings->radius, &end) : INFINITY;
    return (*end == '\0' && bench->radius >= (metric == METRIC_DOT ? -INFINITY : 0)) ||
           COMPLAIN("expected a radius, not '%s'", settings->radius);
}

static bool run(struct bench *bench, const struct settings *settings)
{
    if (!choose_question(bench, settings) ||
        !read_points(&bench->points, settings->points, SIZE_MAX, NULL) ||
        !read_points(&bench->queries, settings->self ? settings->points : settings->queries,
                     MIN(settings->batch, MAX_RESULTS / settings->k), &bench->points))
        return false;
    struct error error;
    if (!set_up(bench, settings, &error) || !count_work(bench, &error) ||
        !time_runs(bench, settings->seconds, &error) || !check_sample(bench, &error))
        return COMPLAIN("%s", error.message);
    report(bench, settings);
    return fflush(stdout) == 0 || COMPLAIN("cannot write the report");
}

int main(int argc, char **argv)
{
    struct settings settings;
    if (!parse(&settings, argc, argv)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    struct bench bench = {0};
    bool ok = run(&bench, &settings);
    slot_destroy(bench.slot);
    resident_destroy(bench.resident);
    dataset_clear(&bench.data);
    device_close(bench.device);
    points_clear(&bench.queries);
    points_clear(&bench.points);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
