/* The parts of `knn bench`: requests and the answers sampled from them (request.c), the threads
 * that send them (traffic.c), and the scan that checks them (scan.c). Failures are reported. */
#ifndef CLIENT_CLI_BENCH_BENCH_H
#define CLIENT_CLI_BENCH_BENCH_H

#include "client/cli/search.h"

/* ---- Sampled answers ---- */

struct neighbour {
    int64_t id;
    double distance; /* 0 unless the question asks for it */
};

/* The answer to one query, kept to be checked. Zeroed is empty. */
struct sampled_answer {
    bool is_used;
    size_t query; /* its row in the workload */
    size_t count;
    struct buffer neighbours; /* struct neighbour[count], if the question lists them */
    uint64_t *tallies;        /* of pairs; in a timed answer, those of its whole request */
};

/* Empties the answer for another query, and keeps its memory. */
void sampled_answer_reset(struct sampled_answer *sample, const struct question *question,
                          size_t query);
void sampled_answer_free(struct sampled_answer *sample);

/* Moves an answer without copying it. */
static inline void sampled_answer_swap(struct sampled_answer *a, struct sampled_answer *b)
{
    struct sampled_answer kept = *a;
    *a = *b;
    *b = kept;
}

void sampled_answer_add(struct sampled_answer *sample, struct neighbour neighbour);
void sampled_answer_add_tallies(struct sampled_answer *sample, const struct question *question,
                                const uint64_t *tallies);

/* Reports the first difference. `source` says where the expected answer is from. */
bool sampled_answer_check(const struct sampled_answer *timed, const struct sampled_answer *expected,
                          const struct question *question, const char *source);

/* ---- Requests ---- */

#define MAX_SAMPLES 64

/* The queries that requests are cut from, in turn. */
struct bench_workload {
    const struct options *options;
    const struct search_job *search;
    const char *points;
    size_t rows; /* at least a request's */
};

static inline const void *workload_query(const struct bench_workload *workload, size_t row)
{
    return workload->points + row * table_row_size(workload->search->table);
}

struct bench_request {
    const struct bench_workload *workload;
    void *block;
    struct answers answers;
    knnd_call *call;
    size_t first_row;
    uint64_t found;      /* neighbours, or pairs inside the bins */
    size_t sample_count; /* how many of the samples are in use */
    struct sampled_answer samples[MAX_SAMPLES];
};

/* Allocates a request of that many rows, which can be sent any number of times. */
void request_init(struct bench_request *request, const struct bench_workload *workload,
                  size_t rows);

/* Frees the request, and cancels any call. */
void request_clear(struct bench_request *request);

/* Prepares a request from that row, which will sample `count` answers. They are evenly spread, and
 * `offset`, which is below the number of rows, shifts them. */
void request_prepare(struct bench_request *request, size_t first_row, size_t count, size_t offset);

/* Sends the request, and sets `call`. The query is question_query()'s, and is needed no longer than
 * this. */
void request_start(struct bench_request *request, knnd_client *client, knnd_query *query);

/* Once the call has succeeded: frees it, and completes `found` and the samples. */
void request_finish(struct bench_request *request);

/* ---- Traffic ---- */

struct measurement {
    double seconds;
    struct buffer latencies; /* a float for each request, in microseconds */
    size_t requests;
    size_t missed;  /* were due at the set rate, but time ran out before they could be sent */
    uint64_t found; /* neighbours, or pairs inside the bins */
    struct sampled_answer samples[MAX_SAMPLES]; /* a random sample of the answers that were timed */
    size_t sample_count;
};

/* Sends requests for a set time: at a set rate, or on each connection as soon as the last is
 * answered. Free the measurement even on failure. */
bool traffic_run(const struct server_conn *server, const struct bench_workload *workload,
                 struct measurement *measurement);
void measurement_free(struct measurement *measurement);

/* ---- A plain scan of the index's points, streamed from their file ---- */

/* What it is about this index that a scan cannot follow, or NULL. */
const char *scan_obstacle(const struct bench_workload *workload);

/* Answers each sample's query into that sample, which must be newly reset. */
bool scan_file(const struct bench_workload *workload, const char *path,
               struct sampled_answer *expected, size_t count);

#endif
