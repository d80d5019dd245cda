/* Connections that send requests for a set time: each its next as the last is answered, or all
 * together at a set rate. */
#ifndef CLIENT_CLI_BENCH_TRAFFIC_H
#define CLIENT_CLI_BENCH_TRAFFIC_H

#include "client/cli/bench/flight.h"

struct measurement {
    double seconds;
    float *latencies; /* of each request, in microseconds */
    size_t requests;
    size_t missed;  /* were due at the set rate, but time ran out before they could be sent */
    uint64_t found; /* neighbours, or pairs inside the bins */
    struct sampled_answer samples[MAX_SAMPLES]; /* a random sample of the answers that were timed */
    size_t sample_count;
};

/* Failures are reported. Free the measurement even then. */
bool traffic_run(const struct server *server, const struct workload *workload,
                 struct measurement *measurement);
void measurement_free(struct measurement *measurement);

#endif
