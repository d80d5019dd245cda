#include "client/cli/bench/bench.h"
#include "client/cli/bench/scan.h"
#include "client/formats/console.h"

#define ASKING "asking again"

struct verification {
    const struct workload *workload;
    const struct question *question;
    knnd_client *client;
    struct sampled_answer *timed, expected[MAX_SAMPLES];
    size_t count; /* of each */
};

/* Replaces the witness with one to a new request of those rows. */
static bool ask(const struct verification *verification, size_t first_row, size_t rows,
                struct sampled_answer *sample)
{
    struct request request;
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

static bool ask_each_alone(const struct verification *verification, struct sampled_answer *answers)
{
    bool ok = true;
    for (size_t i = 0; ok && i < verification->count; i++)
        ok = ask(verification, verification->timed[i].query, 1, &answers[i]);
    return ok;
}

static bool ask_by_halves(const struct verification *verification, size_t first_row, size_t rows,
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

/* A histogram is of a whole request, so that is what must be asked again; but only once. */
static bool check_requests(struct verification *verification)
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

static bool check_queries(struct verification *verification, const char *path)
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

/* A scan for whole requests would take too long, so it gets the histograms of single queries. */
static bool check_pairs(struct verification *verification, const char *path)
{
    return check_requests(verification) &&
           (path == NULL || (ask_each_alone(verification, verification->timed) &&
                             check_queries(verification, path)));
}

bool verify_samples(const struct workload *workload, const struct server *server,
                    struct sampled_answer *timed, size_t count, const char *path)
{
    struct verification verification = {workload, workload->search->question, server->client,
                                        .timed = timed, .count = count};
    bool ok = verification.question->kind == PAIRS ? check_pairs(&verification, path)
                                                   : check_queries(&verification, path);
    for (size_t i = 0; i < count; i++)
        sampled_answer_free(&verification.expected[i]);
    return ok;
}
