/* The answer to one of a benchmark's queries, kept to be checked. */
#ifndef CLIENT_CLI_BENCH_WITNESS_H
#define CLIENT_CLI_BENCH_WITNESS_H

#include "client/cli/question.h"

struct neighbour {
    int64_t id;
    double distance; /* 0 unless the question asks for it */
};

/* Zeroed is empty. */
struct witness {
    bool is_used;
    size_t query; /* its row in the workload */
    size_t count;
    struct neighbour *neighbours; /* that many, if the question lists them */
    size_t capacity;
    uint64_t *tallies; /* of pairs; in a timed answer, those of its whole request */
};

/* Starts it anew, and keeps its memory. */
void witness_reset(struct witness *witness, const struct question *question, size_t query);
void witness_free(struct witness *witness);

/* Moves an answer without copying it. */
static inline void witness_swap(struct witness *a, struct witness *b)
{
    struct witness kept = *a;
    *a = *b;
    *b = kept;
}

void witness_add(struct witness *witness, struct neighbour neighbour);
void witness_add_tallies(struct witness *witness, const struct question *question,
                         const uint64_t *tallies);

/* Reports the first difference. `source` says where the truth is from. */
bool witness_agrees(const struct witness *timed, const struct witness *truth,
                    const struct question *question, const char *source);

#endif
