#ifndef CLIENT_CLI_BENCH_BENCH_H
#define CLIENT_CLI_BENCH_BENCH_H

#include "client/cli/search.h"

/* The answer to one of a benchmark's queries, kept to be checked. */

struct neighbour {
    int64_t id;
    double distance; /* 0 unless the question asks for it */
};

/* Zeroed is empty. */
struct sampled_answer {
    bool is_used;
    size_t query; /* its row in the workload */
    size_t count;
    struct neighbour *neighbours; /* that many, if the question lists them */
    size_t capacity;
    uint64_t *tallies; /* of pairs; in a timed answer, those of its whole request */
};

/* Starts it anew, and keeps its memory. */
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

/* Reports the first difference. `source` says where the truth is from. */
bool sampled_answer_check(const struct sampled_answer *timed, const struct sampled_answer *expected,
                          const struct question *question, const char *source);

/* One request of a benchmark: room for its answers, and witnesses to a few of them. */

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

/* Connections that send requests for a set time: each its next as the last is answered, or all
 * together at a set rate. */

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

/* Checks a sample of the answers that a benchmark timed. Failures are reported. */

/* Against a plain scan of the index's points, in the file at `path`. If that is NULL, against the
 * server's answer to each query alone. It may change the witnesses' answers. */
bool verify_samples(const struct workload *workload, const struct server *server,
                    struct sampled_answer *timed, size_t count, const char *path);

#endif
