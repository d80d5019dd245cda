#include "client/cli/bench/bench.h"

/* knn bench. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/bench/scan.h"
#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/output.h"
#include "client/formats/console.h"

/* More queries than this would only take memory. */
#define WORKLOAD_BYTES ((size_t)1 << 30)

/* Repeats the queries, if need be, to fill a request. */
static char *read_queries(struct table *table, size_t least, size_t *rows)
{
    size_t row_size = table_row_size(table);
    char *points = table_read_all(table, WORKLOAD_BYTES / row_size, rows);
    if (points != NULL && *rows == 0) {
        say("%s: there are no queries to time", table->input.name);
        free(points);
        return NULL;
    }
    if (points != NULL && *rows < least) {
        points = must(reallocarray(points, least, row_size));
        for (size_t row = *rows; row < least; row++)
            memcpy(points + row * row_size, points + (row - *rows) * row_size, row_size);
        *rows = least;
    }
    return points;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static double percentile(const struct measurement *measurement, size_t percent)
{
    size_t rank = (measurement->requests * percent + 99) / 100 - 1;
    return round(10.0 * measurement->latencies[rank]) / 10;
}

/* The sample is drawn with repeats, and a short run has little to draw from. */
static size_t distinct_queries(const struct measurement *measurement)
{
    const struct sampled_answer *samples = measurement->samples;
    size_t count = 0;
    for (size_t i = 0; i < measurement->sample_count; i++) {
        size_t first = 0;
        while (samples[first].query != samples[i].query)
            first++;
        count += first == i;
    }
    return count;
}

static void report(const struct server *server, const struct options *options,
                   struct measurement *measurement, bool scanned)
{
    qsort(measurement->latencies, measurement->requests, sizeof *measurement->latencies,
          compare_floats);
    double queries = (double)measurement->requests * options->request_size;
    double rate = (double)measurement->requests / measurement->seconds;
    describe_print(
        must(json_pack("{so sf sf sf sf sf sI sI sf sI ss}", "device",
                       describe_text(knnd_server_device(server->client)), "queries_per_s",
                       rate * options->request_size, "requests_per_s", rate, "p50_us",
                       percentile(measurement, 50), "p99_us", percentile(measurement, 99),
                       "mean_count", (double)measurement->found / queries, "requests",
                       (json_int_t)measurement->requests, "missed", (json_int_t)measurement->missed,
                       "seconds", measurement->seconds, "checked",
                       (json_int_t)distinct_queries(measurement), "checked_by",
                       scanned ? "scan" : "asking again")),
        options->json);
}

/* Sets `path` to the index's points, if they can be scanned, or else to NULL. */
static bool find_points(const struct workload *workload, const char **path)
{
    const struct options *options = workload->options;
    const char *obstacle = scan_obstacle(workload);
    *path = options->verify;
    if (*path != NULL)
        return obstacle == NULL || COMPLAIN("--verify cannot scan an index with %s", obstacle);
    if (options->points != NULL && !is_stream(options->points) && obstacle == NULL)
        *path = options->points;
    return true;
}

static bool measure(const struct server *server, const struct workload *workload)
{
    const char *points;
    if (!find_points(workload, &points))
        return false;
    struct measurement measurement;
    progress_clear();
    progress_show(NAN, "measuring for %g s", workload->options->seconds);
    bool ok =
        traffic_run(server, workload, &measurement) &&
        verify_samples(workload, server, measurement.samples, measurement.sample_count, points);
    if (ok)
        report(server, workload->options, &measurement, points != NULL);
    measurement_free(&measurement);
    return ok;
}

bool command_bench(struct server *server, const struct options *options)
{
    struct search search;
    struct workload workload = {.options = options, .search = &search};
    char *points = NULL;
    if (search_open(&search, server, options))
        workload.points = points =
            read_queries(search.table, options->request_size, &workload.rows);
    bool ok = points != NULL && measure(server, &workload);
    free(points);
    search_close(&search);
    return ok;
}
