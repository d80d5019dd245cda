/* Connections that each keep one request under way, for a set time. */
#ifndef CLIENT_CLI_BENCH_TRAFFIC_H
#define CLIENT_CLI_BENCH_TRAFFIC_H

#include "client/cli/search.h"

/* The queries that requests are cut from, in turn. */
struct workload {
    const struct options *options;
    const struct search *search;
    const char *points;
    size_t rows; /* at least a request's */
};

/* A random sample of the answers that were timed. */
struct witnesses {
    size_t *queries; /* their rows in the workload */
    struct answers answers;
};

struct outcome {
    double seconds;
    float *latencies; /* of each request, in microseconds */
    size_t requests;
    struct witnesses witnesses;
};

/* Failures are reported. Free the outcome even then. */
bool traffic_run(const struct server *server, const struct workload *workload,
                 struct outcome *outcome);
void outcome_free(struct outcome *outcome);

#endif
