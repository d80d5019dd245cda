#include "client/cli/bench/traffic.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/cores.h"
#include "client/cli/bench/crew.h"
#include "client/formats/console.h"

/* The rest are for a server on the same host. */
#define MOST_CREWS(cores) ((cores) / 2)

/* 0 without a rate. The first is due at once. */
static size_t requests_due(const struct options *options)
{
    return options->rate > 0 ? (size_t)fmax(round(options->rate * options->seconds), 1) : 0;
}

/* Each needs a connection, a witness to fill, and a request to fill it from. */
static size_t crews_for(const struct options *options)
{
    size_t crews = MAX(MOST_CREWS(cores_available()), 1);
    crews = MIN(crews, MIN(options->connections, WITNESSES));
    return options->rate > 0 ? MIN(crews, requests_due(options)) : crews;
}

static void run_crews(const struct plan *plan, struct crew **crews, struct outcome *outcome)
{
    uint64_t start = clock_now();
    outcome->requests = outcome->found = 0;
    for (size_t i = 0; i < plan->crews; i++)
        crew_start(crews[i]);
    for (size_t i = 0; i < plan->crews; i++)
        crew_join(crews[i], outcome);
    /* At a low rate, the last answer comes before the time is up. */
    outcome->seconds = fmax((double)(clock_now() - start) / SECOND, plan->seconds);
    outcome->missed = plan->rate > 0 ? plan->requests - outcome->requests : 0;
}

bool traffic_run(const struct server *server, const struct workload *workload,
                 struct outcome *outcome)
{
    const struct options *options = workload->options;
    *outcome = (struct outcome){0};
    struct plan plan = {
        .workload = workload, .crews = crews_for(options), .witnesses = outcome->witnesses};
    struct crew *crews[WITNESSES] = {0};
    size_t count = 0;
    for (; count < plan.crews && !plan.failed; count++)
        crews[count] = crew_open(&plan, count, server);

    if (!plan.failed)
        run_crews(&plan, crews, outcome); /* one request on each connection, to warm up */
    plan.seconds = options->seconds;
    plan.rate = options->rate;
    plan.requests = requests_due(options);
    if (!plan.failed)
        run_crews(&plan, crews, outcome);

    for (size_t i = 0; i < count; i++)
        crew_close(crews[i]);
    for (size_t i = 0; i < WITNESSES; i++) {
        if (outcome->witnesses[i].is_used)
            witness_swap(&outcome->witnesses[i], &outcome->witnesses[outcome->witness_count++]);
    }
    return !plan.failed;
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->latencies);
    for (size_t i = 0; i < WITNESSES; i++)
        witness_free(&outcome->witnesses[i]);
}
