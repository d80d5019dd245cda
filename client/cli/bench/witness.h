/* The answer to one of a benchmark's queries, kept to be checked. */
#ifndef CLIENT_CLI_BENCH_WITNESS_H
#define CLIENT_CLI_BENCH_WITNESS_H

#include "client/cli/question.h"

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

#endif
