/* One thread's share of a benchmark's traffic. Crews write nothing in common but a failure. */
#ifndef CLIENT_CLI_BENCH_CREW_H
#define CLIENT_CLI_BENCH_CREW_H

#include <stdatomic.h>

#include "client/cli/bench/traffic.h"

/* What all workers work to. Of n workers, each makes every nth request. */
struct schedule {
    const struct workload *workload;
    size_t workers;
    double seconds;
    double rate;     /* 0 keeps one request under way on each connection */
    size_t requests; /* that are due in that time at that rate */
    struct sampled_answer *samples;
    atomic_bool failed;
};

/* Connects the nth worker, and fails the schedule if it cannot. The schedule is borrowed. */
struct worker *worker_open(struct schedule *schedule, size_t nth, const struct server *server);
void worker_close(struct worker *worker);

/* Starts it on the schedule as that is now. It fills its share of the witnesses. */
void worker_start(struct worker *worker);

/* Waits for it, and adds its requests to the measurement's. */
void worker_join(struct worker *worker, struct measurement *measurement);

#endif
