#include "client/cli/bench/traffic.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/cores.h"
#include "client/cli/bench/crew.h"
#include "client/formats/console.h"

/* The rest are for a server on the same host. */
#define MAX_WORKERS(cores) ((cores) / 2)

/* 0 without a rate. The first is due at once. */
static size_t requests_due(const struct options *options)
{
    return options->rate > 0 ? (size_t)fmax(round(options->rate * options->seconds), 1) : 0;
}

/* Each needs a connection, a witness to fill, and a request to fill it from. */
static size_t worker_count(const struct options *options)
{
    size_t workers = MAX(MAX_WORKERS(cores_available()), 1);
    workers = MIN(workers, MIN(options->connections, MAX_SAMPLES));
    return options->rate > 0 ? MIN(workers, requests_due(options)) : workers;
}

static void run_workers(const struct schedule *schedule, struct worker **workers,
                        struct measurement *measurement)
{
    uint64_t start = clock_now();
    measurement->requests = measurement->found = 0;
    for (size_t i = 0; i < schedule->workers; i++)
        worker_start(workers[i]);
    for (size_t i = 0; i < schedule->workers; i++)
        worker_join(workers[i], measurement);
    /* At a low rate, the last answer comes before the time is up. */
    measurement->seconds = fmax((double)(clock_now() - start) / SECOND, schedule->seconds);
    measurement->missed = schedule->rate > 0 ? schedule->requests - measurement->requests : 0;
}

bool traffic_run(const struct server *server, const struct workload *workload,
                 struct measurement *measurement)
{
    const struct options *options = workload->options;
    *measurement = (struct measurement){0};
    struct schedule schedule = {
        .workload = workload, .workers = worker_count(options), .samples = measurement->samples};
    struct worker *workers[MAX_SAMPLES] = {0};
    size_t count = 0;
    for (; count < schedule.workers && !schedule.failed; count++)
        workers[count] = worker_open(&schedule, count, server);

    if (!schedule.failed)
        run_workers(&schedule, workers,
                    measurement); /* one request on each connection, to warm up */
    schedule.seconds = options->seconds;
    schedule.rate = options->rate;
    schedule.requests = requests_due(options);
    if (!schedule.failed)
        run_workers(&schedule, workers, measurement);

    for (size_t i = 0; i < count; i++)
        worker_close(workers[i]);
    for (size_t i = 0; i < MAX_SAMPLES; i++) {
        if (measurement->samples[i].is_used)
            sampled_answer_swap(&measurement->samples[i],
                                &measurement->samples[measurement->sample_count++]);
    }
    return !schedule.failed;
}

void measurement_free(struct measurement *measurement)
{
    free(measurement->latencies);
    for (size_t i = 0; i < MAX_SAMPLES; i++)
        sampled_answer_free(&measurement->samples[i]);
}
