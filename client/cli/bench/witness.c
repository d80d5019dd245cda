#include "client/cli/bench/witness.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/console.h"

void witness_reset(struct witness *witness, const struct question *question, size_t query)
{
    witness->is_used = true;
    witness->query = query;
    witness->count = 0;
    size_t size = question_tallies(question) * sizeof *witness->tallies;
    if (size > 0)
        witness->tallies = memset(must(realloc(witness->tallies, size)), 0, size);
}

void witness_free(struct witness *witness)
{
    free(witness->neighbours);
    free(witness->tallies);
}

void witness_add(struct witness *witness, struct neighbour neighbour)
{
    if (witness->count == witness->capacity) {
        witness->capacity = 2 * witness->capacity + 16;
        witness->neighbours =
            must(reallocarray(witness->neighbours, witness->capacity, sizeof neighbour));
    }
    witness->neighbours[witness->count++] = neighbour;
}

void witness_add_tallies(struct witness *witness, const struct question *question,
                         const uint64_t *tallies)
{
    for (size_t i = 0; i < question_tallies(question); i++)
        witness->tallies[i] += tallies[i];
}

bool witness_agrees(const struct witness *timed, const struct witness *truth,
                    const struct question *question, const char *source)
{
    if (timed->count != truth->count)
        return COMPLAIN("wrong answer: query %zu had %zu neighbours, but %s gives %zu",
                        timed->query, timed->count, source, truth->count);
    for (size_t rank = 0; question->kind != COUNTS && rank < timed->count; rank++) {
        struct neighbour found = timed->neighbours[rank], right = truth->neighbours[rank];
        if (found.id != right.id || found.distance != right.distance)
            return COMPLAIN("wrong answer: query %zu, rank %zu was id %" PRId64
                            " at %.17g, but %s gives %" PRId64 " at %.17g",
                            timed->query, rank, found.id, found.distance, source, right.id,
                            right.distance);
    }
    for (size_t i = 0; i < question_tallies(question); i++) {
        if (timed->tallies[i] != truth->tallies[i])
            return COMPLAIN("wrong answer: with query %zu, %" PRIu64 " pairs were from %g up to the"
                            " next edge, but %s gives %" PRIu64,
                            timed->query, timed->tallies[i],
                            i > 0 ? question->edges.values[i - 1] : 0, source, truth->tallies[i]);
    }
    return true;
}
