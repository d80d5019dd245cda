/* knn bench: measures a server's rate and latency, and checks a sample of the answers that it
 * timed. */
#include "client/cli/bench/bench.h"

#include <math.h>
#include <string.h>

#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/cli/output.h"
#include "client/formats/console.h"

/* ---- Verifying ---- */

#define ASKING "asking again"

struct bench_check {
    const struct bench_workload *workload;
    const struct question *question;
    knnd_client *client;
    struct sampled_answer *timed, expected[MAX_SAMPLES];
    size_t count; /* of timed answers, and of expected ones */
};

/* Sends a request of those rows, and replaces the sample with its first answer. */
static bool ask(const struct bench_check *verification, size_t first_row, size_t rows,
                struct sampled_answer *sample)
{
    struct bench_request request;
    request_init(&request, verification->workload, rows);
    request_prepare(&request, first_row, 1, 0);
    request_start(&request, verification->client, verification->workload->search->query);
    bool ok =
        knnd_call_wait(request.call) == KNND_OK || COMPLAIN("%s", knnd_call_error(request.call));
    if (ok) {
        request_finish(&request);
        sampled_answer_swap(sample, &request.samples[0]);
    }
    request_clear(&request);
    return ok;
}

static bool ask_each_alone(const struct bench_check *verification, struct sampled_answer *answers)
{
    bool ok = true;
    for (size_t i = 0; ok && i < verification->count; i++)
        ok = ask(verification, verification->timed[i].query, 1, &answers[i]);
    return ok;
}

static bool ask_by_halves(const struct bench_check *verification, size_t first_row, size_t rows,
                          struct sampled_answer *sum)
{
    struct sampled_answer second = {0};
    bool ok = ask(verification, first_row, rows / 2, sum) &&
              ask(verification, first_row + rows / 2, rows - rows / 2, &second);
    if (ok)
        sampled_answer_add_tallies(sum, verification->question, second.tallies);
    sampled_answer_free(&second);
    return ok;
}

/* A histogram is of a whole request, so each sampled request is asked again, once. */
static bool check_requests(struct bench_check *verification)
{
    size_t rows = verification->workload->options->request_size;
    bool ok = true;
    for (size_t i = 0; ok && i < verification->count; i++) {
        size_t number = verification->timed[i].query / rows, first = 0;
        while (verification->timed[first].query / rows != number)
            first++;
        ok = (first < i ||
              ask_by_halves(verification, number * rows, rows, &verification->expected[i])) &&
             sampled_answer_check(&verification->timed[i], &verification->expected[first],
                                  verification->question, ASKING);
    }
    return ok;
}

static bool check_queries(struct bench_check *verification, const char *path)
{
    for (size_t i = 0; i < verification->count; i++)
        sampled_answer_reset(&verification->expected[i], verification->question,
                             verification->timed[i].query);
    bool ok = path != NULL ? scan_file(verification->workload, path, verification->expected,
                                       verification->count)
                           : ask_each_alone(verification, verification->expected);
    for (size_t i = 0; ok && i < verification->count; i++)
        ok = sampled_answer_check(&verification->timed[i], &verification->expected[i],
                                  verification->question, path != NULL ? "a scan" : ASKING);
    return ok;
}

/* Checks the sample against a plain scan of the index's points, in the file at `path`; or if that
 * is NULL, against the server's answer to each query alone. It may change the sample. */
static bool verify_samples(const struct bench_workload *workload, const struct server_conn *server,
                           struct measurement *measurement, const char *path)
{
    struct bench_check verification = {workload, workload->search->question, server->client,
                                       measurement->samples, .count = measurement->sample_count};
    bool is_pairs = verification.question->kind == PAIRS;
    bool ok = is_pairs ? check_requests(&verification) : check_queries(&verification, path);
    /* A scan for whole requests would take too long, so it gets the histograms of single queries.
     */
    if (ok && is_pairs && path != NULL)
        ok =
            ask_each_alone(&verification, verification.timed) && check_queries(&verification, path);
    for (size_t i = 0; i < verification.count; i++)
        sampled_answer_free(&verification.expected[i]);
    return ok;
}

/* ---- The command ---- */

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
    return round(10.0 * ((const float *)(void *)measurement->latencies.bytes)[rank]) / 10;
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

static void report(const struct server_conn *server, const struct options *options,
                   struct measurement *measurement, bool scanned)
{
    qsort(measurement->latencies.bytes, measurement->requests, sizeof(float), compare_floats);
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
static bool find_points(const struct bench_workload *workload, const char **path)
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

static bool measure(const struct server_conn *server, const struct bench_workload *workload)
{
    const char *points;
    if (!find_points(workload, &points))
        return false;
    struct measurement measurement;
    progress_clear();
    progress_show(NAN, "measuring for %g s", workload->options->seconds);
    bool ok = traffic_run(server, workload, &measurement) &&
              verify_samples(workload, server, &measurement, points);
    if (ok)
        report(server, workload->options, &measurement, points != NULL);
    measurement_free(&measurement);
    return ok;
}

bool command_bench(struct server_conn *server, const struct options *options)
{
    struct search_job search;
    struct bench_workload workload = {.options = options, .search = &search};
    char *points = NULL;
    if (search_open(&search, server, options))
        workload.points = points =
            read_queries(search.table, options->request_size, &workload.rows);
    bool ok = points != NULL && measure(server, &workload);
    free(points);
    search_close(&search);
    return ok;
}
