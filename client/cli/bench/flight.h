/* One request of a benchmark: room for its answers, and witnesses to a few of them. */
#ifndef CLIENT_CLI_BENCH_FLIGHT_H
#define CLIENT_CLI_BENCH_FLIGHT_H

#include "client/cli/bench/witness.h"
#include "client/cli/search.h"

#define MAX_SAMPLES 64

/* The queries that requests are cut from, in turn. */
struct workload {
    const struct options *options;
    const struct search *search;
    const char *points;
    size_t rows; /* at least a request's */
};

static inline const void *workload_query(const struct workload *workload, size_t row)
{
    return workload->points + row * table_row_size(workload->search->table);
}

struct request {
    const struct workload *workload;
    void *block;
    struct answers answers;
    knnd_call *call;
    size_t first_row;
    uint64_t found;      /* neighbours, or pairs inside the bins */
    size_t sample_count; /* how many of the witnesses are in use */
    struct sampled_answer samples[MAX_SAMPLES];
};

/* For any number of requests in turn, each of that many rows. */
void request_init(struct request *request, const struct workload *workload, size_t rows);

/* Cancels its call, if it has one. */
void request_clear(struct request *request);

/* Prepares a request from that row, with witnesses to `count` queries. They are evenly spread, and
 * `offset`, which is below the number of rows, shifts them. */
void request_prepare(struct request *request, size_t first_row, size_t count, size_t offset);

/* Sets `call`. The query is question_query()'s, and is needed no longer than this. */
void request_start(struct request *request, knnd_client *client, knnd_query *query);

/* Once the call has succeeded: frees it, and completes `found` and the witnesses. */
void request_finish(struct request *request);

#endif
