/* knnd-bench-engine: times the device alone. Queries start there in the order of their file, and
 * results end there; routing, buffers, ids and the tie rule are all counted. */
#include <getopt.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/console.h"
#include "client/cli/describe.h"
#include "client/cli/table/table.h"
#include "daemon/check/scan.h"
#include "daemon/engine/slot.h"
#include "proto/util/clock.h"
#include "proto/util/cores.h"

#define EXIT_USAGE 2
#define CHECKED 64
#define MAX_RESULTS (UINT32_C(1) << 27)
#define MAX_RUNS 15
#define MEASURING_TIME SECOND

static const char usage[] =
    "Usage: knnd-bench-engine POINTS QUERIES [-k K] [--device DEVICE] [--batch N] [--json]\n"
    "Times one batch of the first N queries (default: all, up to 2^27 results), and checks\n"
    "a sample by a scan.\n";

struct settings {
    const char *points, *queries, *device;
    unsigned long k, batch;
    bool json;
};

struct bench {
    struct points points, queries;
    struct device *device;
    struct path path;
    struct tree *tree;
    struct resident *resident;
    struct slot *slot;
    double build_seconds, route_seconds, seconds;
};

static bool parse_count(const char *text, unsigned long most, unsigned long *count)
{
    char *end;
    *count = strtoul(text, &end, 10);
    return (*end == '\0' && *count >= 1 && *count <= most) ||
           COMPLAIN("expected a number from 1 to %lu, not '%s'", most, text);
}

static bool parse(struct settings *settings, int argc, char **argv)
{
    static const struct option known[] = {
        {"device", required_argument, NULL, 'd'},
        {"batch", required_argument, NULL, 'b'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    *settings = (struct settings){.device = "auto", .k = 10, .batch = UINT32_MAX};
    bool ok = true;
    for (int option; ok && (option = getopt_long(argc, argv, "k:h", known, NULL)) != -1;) {
        if (option == 'k')
            ok = parse_count(optarg, MAX_K, &settings->k);
        else if (option == 'b')
            ok = parse_count(optarg, UINT32_MAX, &settings->batch);
        else if (option == 'd')
            settings->device = optarg;
        else if (option == 'j')
            settings->json = true;
        else if (option == 'h')
            exit(fputs(usage, stdout) < 0);
        else
            ok = false;
    }
    if (!device_choice_is_valid(settings->device))
        return COMPLAIN("expected auto, gpu, cpu or a number, not '%s'", settings->device);
    if (!ok || argc - optind != 2)
        return false;
    settings->points = argv[optind];
    settings->queries = argv[optind + 1];
    return true;
}

/* In the type of `like`, if that is not NULL. */
static bool read_points(struct points *points, const char *path, size_t most,
                        const struct points *like)
{
    struct table_options options = {0};
    if (like != NULL)
        options.type = like->type == SCALAR_F32 ? KNND_F32 : KNND_F64;
    struct table *table = table_open(path, &options);
    size_t rows;
    void *values = table != NULL ? table_read_all(table, most, &rows) : NULL;
    bool ok = values != NULL;
    if (ok) {
        struct error error;
        points->type = table->type == KNND_F32 ? SCALAR_F32 : SCALAR_F64;
        points->dimensions = table->dimensions;
        if (points->dimensions > MAX_DIMENSIONS)
            ok = COMPLAIN("%s: it has more than %d dimensions", path, MAX_DIMENSIONS);
        else if (like != NULL && like->dimensions != points->dimensions)
            ok = COMPLAIN("%s: it has %u dimensions, but the points have %u", path,
                          points->dimensions, like->dimensions);
        else if (like != NULL && rows == 0)
            ok = COMPLAIN("%s: there are no queries to time", path);
        else if (!points_append(points, values, rows, false, &error))
            ok = COMPLAIN("%s: %s", path, error.message);
    }
    free(values);
    table_close(table);
    return ok;
}

static double seconds_since(uint64_t start)
{
    return (double)(clock_now() - start) / SECOND;
}

static bool set_up(struct bench *bench, const struct settings *settings, struct error *error)
{
    bench->device = device_open(settings->device, error);
    if (bench->device == NULL ||
        !path_choose(&bench->path, &bench->device->info, getenv("KNND_TEST_PATH"), error))
        return false;
    uint64_t start = clock_now();
    bench->tree = tree_build(&bench->points, cores_available(), NULL, error);
    bench->build_seconds = seconds_since(start);
    if (bench->tree == NULL)
        return false;
    bench->resident = resident_create(bench->device, bench->tree, bench->path.walk, error);
    if (bench->resident == NULL)
        return false;

    const struct points *queries = &bench->queries;
    size_t row_size = points_row_size(queries);
    struct ask ask = {.k = (uint32_t)settings->k,
                      .reach = key_within(queries->type, INFINITY),
                      .first_own = NO_ID};
    const struct slot_plan plan = {
        .capacity = {1, queries->count, queries->count * ask.k, queries->count * row_size},
        .leaves = bench->tree->shape.leaves,
    };
    bench->slot = slot_create(bench->device, &plan, error);
    if (bench->slot == NULL)
        return false;
    memcpy(batch_add(slot_batch(bench->slot), row_size, queries->count, ask), queries->values,
           queries->count * row_size);
    return slot_upload(bench->slot, error) && slot_wait(bench->slot, error);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of the runs after the first, which may have to compile. */
static bool time_runs(struct bench *bench, bool walk, double *seconds, struct error *error)
{
    double times[1 + MAX_RUNS];
    size_t runs = 0;
    for (uint64_t begun = clock_now();
         runs < 2 || (runs <= MAX_RUNS && clock_now() - begun < MEASURING_TIME);) {
        uint64_t start = clock_now();
        if (!slot_route(bench->slot, bench->resident, bench->path.routing, error) ||
            (walk && !slot_walk(bench->slot, bench->resident, error)) ||
            !slot_wait(bench->slot, error))
            return false;
        times[runs++] = seconds_since(start);
    }
    qsort(times + 1, runs - 1, sizeof *times, compare_doubles);
    *seconds = times[1 + (runs - 1) / 2];
    return true;
}

static bool check(struct bench *bench, uint32_t k, struct error *error)
{
    if (!slot_download(bench->slot, bench->resident, error) || !slot_wait(bench->slot, error))
        return false;
    const struct points *queries = &bench->queries;
    const struct batch *batch = slot_batch(bench->slot);
    for (size_t i = 0, count = MIN(CHECKED, queries->count); i < count; i++) {
        size_t row = (i + 1) * queries->count / count - 1;
        const struct scan_query query = {
            (const char *)queries->values + row * points_row_size(queries), k, INFINITY, NO_ID};
        double keys[MAX_K];
        uint32_t ids[MAX_K], found = scan_nearest(&bench->points, &query, keys, ids);
        if (!scan_matches(queries->type, k,
                          (const char *)batch->keys + row * k * scalar_size(queries->type),
                          batch->ids + row * k, found, keys, ids, error)) {
            error_wrap(error, "wrong answer to query %zu", row);
            return false;
        }
    }
    return true;
}

static void report(const struct bench *bench, const struct settings *settings)
{
    describe_print(
        must(json_pack(
            "{so ss sf sI sf sf sf sI sI}", "device", describe_text(bench->device->info.name),
            "walk", walk_tuning(bench->path.walk)->name, "queries_per_s",
            bench->queries.count / bench->seconds, "queries", (json_int_t)bench->queries.count,
            "seconds", bench->seconds, "route_seconds", bench->route_seconds, "build_seconds",
            bench->build_seconds, "device_bytes", (json_int_t)bench->tree->shape.size, "checked",
            (json_int_t)MIN(CHECKED, bench->queries.count))),
        settings->json);
}

static bool run(struct bench *bench, const struct settings *settings)
{
    if (!read_points(&bench->points, settings->points, SIZE_MAX, NULL) ||
        !read_points(&bench->queries, settings->queries,
                     MIN(settings->batch, MAX_RESULTS / settings->k), &bench->points))
        return false;
    struct error error;
    if (!set_up(bench, settings, &error) ||
        !time_runs(bench, false, &bench->route_seconds, &error) ||
        !time_runs(bench, true, &bench->seconds, &error) ||
        !check(bench, (uint32_t)settings->k, &error))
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
    tree_destroy(bench.tree);
    device_close(bench.device);
    points_clear(&bench.queries);
    points_clear(&bench.points);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
