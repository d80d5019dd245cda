/* One request of a benchmark, and the copies of a few of its answers that are kept to be checked.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/bench.h"
#include "client/formats/console.h"

void sampled_answer_reset(struct sampled_answer *sample, const struct question *question,
                          size_t query)
{
    sample->is_used = true;
    sample->query = query;
    sample->count = sample->neighbours.size = 0;
    size_t size = question_tallies(question) * sizeof *sample->tallies;
    if (size > 0)
        sample->tallies = memset(must(realloc(sample->tallies, size)), 0, size);
}

void sampled_answer_free(struct sampled_answer *sample)
{
    free(sample->neighbours.bytes);
    free(sample->tallies);
}

void sampled_answer_add(struct sampled_answer *sample, struct neighbour neighbour)
{
    buffer_add(&sample->neighbours, &neighbour, sizeof neighbour);
    sample->count++;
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
    const struct neighbour *timed_list = (const void *)timed->neighbours.bytes;
    const struct neighbour *expected_list = (const void *)expected->neighbours.bytes;
    for (size_t rank = 0; question->kind != COUNTS && rank < timed->count; rank++) {
        struct neighbour found = timed_list[rank], right = expected_list[rank];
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
                            i > 0 ? question->edges.values[i - 1] : -INFINITY, source,
                            expected->tallies[i]);
    }
    return true;
}

void request_init(struct bench_request *request, const struct bench_workload *workload, size_t rows)
{
    const struct search_job *search = workload->search;
    void *block = allocate(answers_size(search->question, search->type, rows), 1);
    *request = (struct bench_request){.workload = workload, .block = block};
    answers_place(&request->answers, search->question, search->type, rows, block);
}

void request_clear(struct bench_request *request)
{
    knnd_call_free(request->call);
    for (size_t i = 0; i < MAX_SAMPLES; i++)
        sampled_answer_free(&request->samples[i]);
    free(request->block);
}

void request_prepare(struct bench_request *request, size_t first_row, size_t count, size_t offset)
{
    request->first_row = first_row;
    request->found = 0;
    request->sample_count = count;
    for (size_t i = 0; i < count; i++)
        sampled_answer_reset(&request->samples[i], request->workload->search->question,
                             first_row + (i * request->answers.rows + offset) / count);
}

static uint64_t sum(const uint32_t *counts, size_t rows)
{
    uint64_t total = 0;
    for (size_t row = 0; row < rows; row++)
        total += counts[row];
    return total;
}

static void add_neighbours(struct sampled_answer *sample, const int64_t *ids, knnd_dtype type,
                           const void *distances, size_t first, size_t count)
{
    for (size_t at = first; at < first + count; at++)
        sampled_answer_add(
            sample,
            (struct neighbour){ids[at], distances != NULL ? real_get(type, distances, at) : 0});
}

static bool on_lists(const knnd_lists *lists, void *context)
{
    struct bench_request *request = context;
    request->found += lists->total;
    for (size_t i = 0; i < request->sample_count; i++) {
        struct sampled_answer *sample = &request->samples[i];
        size_t row = sample->query - lists->first_row;
        if (sample->query >= lists->first_row && row < lists->rows)
            add_neighbours(sample, lists->ids, request->workload->search->type, lists->distances,
                           sum(lists->counts, row), lists->counts[row]);
    }
    return true;
}

void request_start(struct bench_request *request, knnd_client *client, knnd_query *query)
{
    const struct search_job *search = request->workload->search;
    knnd_query_set_points(query, search->table->type,
                          workload_query(request->workload, request->first_row),
                          request->answers.rows, search->table->coords.count);
    knnd_query_set_first_row(query, request->first_row);
    if (search->question->kind == LISTS)
        knnd_query_set_list_output(query, question_detail(search->question), search->type, on_lists,
                                   request);
    else
        answers_attach(&request->answers, search->question, search->type, query);
    request->call = must(knnd_start_search(client, query));
}

static void record_sample(const struct bench_request *request, struct sampled_answer *sample)
{
    const struct search_job *search = request->workload->search;
    const struct question *question = search->question;
    const struct answers *answers = &request->answers;
    size_t row = sample->query - request->first_row;
    if (question->kind == NEAREST)
        add_neighbours(sample, answers->ids, search->type, answers->distances, row * question->k,
                       answers->counts[row]);
    else if (question->kind == COUNTS)
        sample->count = answers->counts[row];
    else if (question->kind == PAIRS)
        sampled_answer_add_tallies(sample, question, answers->tallies);
}

void request_finish(struct bench_request *request)
{
    const struct question *question = request->workload->search->question;
    const struct answers *answers = &request->answers;
    knnd_call_free(request->call);
    request->call = NULL;
    if (question->kind == NEAREST || question->kind == COUNTS)
        request->found = sum(answers->counts, answers->rows);
    for (size_t high = 1; high < question->edges.count; high++)
        request->found += answers->tallies[high];
    for (size_t i = 0; i < request->sample_count; i++)
        record_sample(request, &request->samples[i]);
}
