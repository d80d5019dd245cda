#include "client/cli/bench/audit.h"

#include "client/cli/bench/scan.h"
#include "client/formats/console.h"

#define ASKING "asking again"

struct auditor {
    const struct workload *workload;
    const struct question *question;
    knnd_client *client;
    struct witness *timed, truths[WITNESSES];
    size_t count; /* of each */
};

/* Replaces the witness with one to a new request of those rows. */
static bool ask(const struct auditor *auditor, size_t first_row, size_t rows,
                struct witness *witness)
{
    struct flight flight;
    flight_init(&flight, auditor->workload, rows);
    flight_plan(&flight, first_row, 1, 0);
    flight_start(&flight, auditor->client, auditor->workload->search->query);
    bool ok =
        knnd_call_wait(flight.call) == KNND_OK || COMPLAIN("%s", knnd_call_error(flight.call));
    if (ok) {
        flight_land(&flight);
        witness_swap(witness, &flight.witnesses[0]);
    }
    flight_clear(&flight);
    return ok;
}

static bool ask_each_alone(const struct auditor *auditor, struct witness *answers)
{
    bool ok = true;
    for (size_t i = 0; ok && i < auditor->count; i++)
        ok = ask(auditor, auditor->timed[i].query, 1, &answers[i]);
    return ok;
}

static bool ask_by_halves(const struct auditor *auditor, size_t first_row, size_t rows,
                          struct witness *sum)
{
    struct witness second = {0};
    bool ok = ask(auditor, first_row, rows / 2, sum) &&
              ask(auditor, first_row + rows / 2, rows - rows / 2, &second);
    if (ok)
        witness_add_tallies(sum, auditor->question, second.tallies);
    witness_free(&second);
    return ok;
}

/* A histogram is of a whole request, so that is what must be asked again; but only once. */
static bool check_requests(struct auditor *auditor)
{
    size_t rows = auditor->workload->options->request_size;
    bool ok = true;
    for (size_t i = 0; ok && i < auditor->count; i++) {
        size_t request = auditor->timed[i].query / rows, first = 0;
        while (auditor->timed[first].query / rows != request)
            first++;
        ok = (first < i || ask_by_halves(auditor, request * rows, rows, &auditor->truths[i])) &&
             witness_agrees(&auditor->timed[i], &auditor->truths[first], auditor->question, ASKING);
    }
    return ok;
}

static bool check_queries(struct auditor *auditor, const char *path)
{
    for (size_t i = 0; i < auditor->count; i++)
        witness_reset(&auditor->truths[i], auditor->question, auditor->timed[i].query);
    bool ok = path != NULL ? scan_file(auditor->workload, path, auditor->truths, auditor->count)
                           : ask_each_alone(auditor, auditor->truths);
    for (size_t i = 0; ok && i < auditor->count; i++)
        ok = witness_agrees(&auditor->timed[i], &auditor->truths[i], auditor->question,
                            path != NULL ? "a scan" : ASKING);
    return ok;
}

/* A scan for whole requests would take too long, so it gets the histograms of single queries. */
static bool check_pairs(struct auditor *auditor, const char *path)
{
    return check_requests(auditor) && (path == NULL || (ask_each_alone(auditor, auditor->timed) &&
                                                        check_queries(auditor, path)));
}

bool audit(const struct workload *workload, const struct server *server, struct witness *timed,
           size_t count, const char *path)
{
    struct auditor auditor = {workload, workload->search->question, server->client, .timed = timed,
                              .count = count};
    bool ok = auditor.question->kind == PAIRS ? check_pairs(&auditor, path)
                                              : check_queries(&auditor, path);
    for (size_t i = 0; i < count; i++)
        witness_free(&auditor.truths[i]);
    return ok;
}
