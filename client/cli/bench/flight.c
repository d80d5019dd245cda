#include "client/cli/bench/flight.h"

#include <stdlib.h>

#include "client/formats/console.h"

void flight_init(struct flight *flight, const struct workload *workload, size_t rows)
{
    const struct search *search = workload->search;
    void *block = allocate(answers_size(search->question, search->type, rows), 1);
    *flight = (struct flight){
        .workload = workload,
        .block = block,
        .answers = answers_place(search->question, search->type, rows, block),
    };
}

void flight_clear(struct flight *flight)
{
    knnd_call_free(flight->call);
    for (size_t i = 0; i < WITNESSES; i++)
        witness_free(&flight->witnesses[i]);
    free(flight->block);
}

void flight_plan(struct flight *flight, size_t first_row, size_t count, size_t offset)
{
    flight->first_row = first_row;
    flight->found = 0;
    flight->watched = count;
    for (size_t i = 0; i < count; i++)
        witness_reset(&flight->witnesses[i], flight->workload->search->question,
                      first_row + (i * flight->answers.rows + offset) / count);
}

static uint64_t sum(const uint32_t *counts, size_t rows)
{
    uint64_t total = 0;
    for (size_t row = 0; row < rows; row++)
        total += counts[row];
    return total;
}

static void take_neighbours(struct witness *witness, const int64_t *ids, knnd_dtype type,
                            const void *distances, size_t first, size_t count)
{
    for (size_t at = first; at < first + count; at++)
        witness_add(witness, (struct neighbour){
                                 ids[at], distances != NULL ? real_get(type, distances, at) : 0});
}

static bool on_lists(const knnd_lists *lists, void *context)
{
    struct flight *flight = context;
    flight->found += lists->total;
    for (size_t i = 0; i < flight->watched; i++) {
        struct witness *witness = &flight->witnesses[i];
        size_t row = witness->query - lists->first_row;
        if (witness->query >= lists->first_row && row < lists->rows)
            take_neighbours(witness, lists->ids, flight->workload->search->type, lists->distances,
                            sum(lists->counts, row), lists->counts[row]);
    }
    return true;
}

void flight_start(struct flight *flight, knnd_client *client, knnd_query *query)
{
    const struct search *search = flight->workload->search;
    knnd_query_set_points(query, search->table->type,
                          workload_query(flight->workload, flight->first_row), flight->answers.rows,
                          search->table->coords.count);
    knnd_query_set_first_row(query, flight->first_row);
    if (search->question->kind == LISTS)
        knnd_query_set_list_output(query, question_detail(search->question), search->type, on_lists,
                                   flight);
    else
        answers_attach(&flight->answers, search->question, search->type, query);
    flight->call = must(knnd_start_search(client, query));
}

static void testify(const struct flight *flight, struct witness *witness)
{
    const struct search *search = flight->workload->search;
    const struct question *question = search->question;
    const struct answers *answers = &flight->answers;
    size_t row = witness->query - flight->first_row;
    if (question->kind == NEAREST)
        take_neighbours(witness, answers->ids, search->type, answers->distances, row * question->k,
                        answers->counts[row]);
    else if (question->kind == COUNTS)
        witness->count = answers->counts[row];
    else if (question->kind == PAIRS)
        witness_add_tallies(witness, question, answers->tallies);
}

void flight_land(struct flight *flight)
{
    const struct question *question = flight->workload->search->question;
    const struct answers *answers = &flight->answers;
    knnd_call_free(flight->call);
    flight->call = NULL;
    if (question->kind == NEAREST || question->kind == COUNTS)
        flight->found = sum(answers->counts, answers->rows);
    for (size_t high = 1; high < question->edges.count; high++)
        flight->found += answers->tallies[high];
    for (size_t i = 0; i < flight->watched; i++)
        testify(flight, &flight->witnesses[i]);
}
