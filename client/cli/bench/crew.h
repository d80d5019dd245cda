/* One thread's share of a benchmark's traffic. Crews write nothing in common but a failure. */
#ifndef CLIENT_CLI_BENCH_CREW_H
#define CLIENT_CLI_BENCH_CREW_H

#include <stdatomic.h>

#include "client/cli/bench/traffic.h"

/* What all crews work to. Of n crews, each makes every nth request. */
struct plan {
    const struct workload *workload;
    size_t crews;
    double seconds;
    double rate;     /* 0 keeps one request under way on each connection */
    size_t requests; /* that are due in that time at that rate */
    struct witness *witnesses;
    atomic_bool failed;
};

/* Connects the nth crew, and fails the plan if it cannot. The plan is borrowed. */
struct crew *crew_open(struct plan *plan, size_t nth, const struct server *server);
void crew_close(struct crew *crew);

/* Starts it on the plan as that is now. It fills its share of the witnesses. */
void crew_start(struct crew *crew);

/* Waits for it, and adds its requests to the outcome's. */
void crew_join(struct crew *crew, struct outcome *outcome);

#endif
