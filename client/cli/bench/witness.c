#include "client/cli/bench/witness.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/console.h"

void sampled_answer_reset(struct sampled_answer *sample, const struct question *question,
                          size_t query)
{
    sample->is_used = true;
    sample->query = query;
    sample->count = 0;
    size_t size = question_tallies(question) * sizeof *sample->tallies;
    if (size > 0)
        sample->tallies = memset(must(realloc(sample->tallies, size)), 0, size);
}

void sampled_answer_free(struct sampled_answer *sample)
{
    free(sample->neighbours);
    free(sample->tallies);
}

void sampled_answer_add(struct sampled_answer *sample, struct neighbour neighbour)
{
    if (sample->count == sample->capacity) {
        sample->capacity = 2 * sample->capacity + 16;
        sample->neighbours =
            must(reallocarray(sample->neighbours, sample->capacity, sizeof neighbour));
    }
    sample->neighbours[sample->count++] = neighbour;
}

void sampled_answer_add_tallies(struct sampled_answer *sample, const struct question *question,
                                const uint64_t *tallies)
{
    for (size_t i = 0; i < question_tallies(question); i++)
        sample->tallies[i] += tallies[i];
}

bool sampled_answer_check(const struct sampled_answer *timed, const struct sampled_answer *expected,
                          const struct question *question, const char *source)
{
    if (timed->count != expected->count)
        return COMPLAIN("wrong answer: query %zu had %zu neighbours, but %s gives %zu",
                        timed->query, timed->count, source, expected->count);
    for (size_t rank = 0; question->kind != COUNTS && rank < timed->count; rank++) {
        struct neighbour found = timed->neighbours[rank], right = expected->neighbours[rank];
        if (found.id != right.id || found.distance != right.distance)
            return COMPLAIN("wrong answer: query %zu, rank %zu was id %" PRId64
                            " at %.17g, but %s gives %" PRId64 " at %.17g",
                            timed->query, rank, found.id, found.distance, source, right.id,
                            right.distance);
    }
    for (size_t i = 0; i < question_tallies(question); i++) {
        if (timed->tallies[i] != expected->tallies[i])
            return COMPLAIN("wrong answer: with query %zu, %" PRIu64 " pairs were from %g up to the"
                            " next edge, but %s gives %" PRIu64,
                            timed->query, timed->tallies[i],
                            i > 0 ? question->edges.values[i - 1] : 0, source,
                            expected->tallies[i]);
    }
    return true;
}
