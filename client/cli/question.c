#include "client/cli/question.h"

#include <sys/param.h>

#include "client/formats/console.h"

knnd_query *question_query(const struct question *question, const knnd_index *index)
{
    knnd_query *query = must(knnd_query_new(knnd_index_name(index)));
    knnd_query_set_generation(query, knnd_index_generation(index));
    knnd_query_set_unit(query, question->unit);
    knnd_query_set_row_numbers(query, question->row_numbers);
    knnd_query_set_candidates(query, question->candidates);
    if (question->k > 0) {
        knnd_query_set_k(query, question->k);
        knnd_query_set_max_distance(query, question->reach);
    } else if (question->kind == PAIRS) {
        knnd_query_set_edges(query, question->edges.values, (uint32_t)question->edges.count - 1);
    } else {
        knnd_query_set_radius(query, question->reach);
    }
    return query;
}

/* Of each array, in bytes. */
struct array_sizes {
    size_t tallies, ids, distances, counts, scores, edits, exact;
};

static struct array_sizes sizes_of(const struct question *question, knnd_dtype type, size_t rows)
{
    enum question_kind kind = question->kind;
    rows = roundup(rows, 2); /* which keeps every array aligned */
    size_t neighbours = kind == NEAREST ? rows * question->k : 0;
    size_t matches = kind == MATCHES ? rows * question->k : 0;
    size_t edits = type == KNND_TEXT ? matches : 0;
    size_t distances = kind == KTH ? rows : question->with_distances ? neighbours : 0;
    return (struct array_sizes){
        .tallies = question_tallies(question) * sizeof(uint64_t),
        .ids = question->with_ids ? (neighbours + matches) * sizeof(int64_t) : 0,
        .distances = distances * real_size(type),
        .counts =
            kind == NEAREST || kind == COUNTS || kind == MATCHES ? rows * sizeof(uint32_t) : 0,
        .scores = matches * sizeof(uint32_t),
        .edits = edits * sizeof(uint32_t),
        .exact = roundup(edits * sizeof(bool), sizeof(uint64_t)),
    };
}

size_t answers_size(const struct question *question, knnd_dtype type, size_t rows)
{
    struct array_sizes sizes = sizes_of(question, type, rows);
    return sizes.tallies + sizes.ids + sizes.distances + sizes.counts + sizes.scores + sizes.edits +
           sizes.exact;
}

static void *carve(char **block, size_t size)
{
    *block += size;
    return size > 0 ? *block - size : NULL;
}

struct answers answers_place(const struct question *question, knnd_dtype type, size_t rows,
                             void *block)
{
    struct array_sizes sizes = sizes_of(question, type, rows);
    struct answers answers = {.rows = rows};
    char *rest = block;
    answers.tallies = carve(&rest, sizes.tallies);
    answers.ids = carve(&rest, sizes.ids);
    answers.distances = carve(&rest, sizes.distances);
    answers.counts = carve(&rest, sizes.counts);
    answers.scores = carve(&rest, sizes.scores);
    answers.edits = carve(&rest, sizes.edits);
    answers.exact = carve(&rest, sizes.exact);
    return answers;
}

void answers_attach(const struct answers *answers, const struct question *question, knnd_dtype type,
                    knnd_query *query)
{
    uint64_t *tallies = answers->tallies;
    if (question->kind == PAIRS)
        knnd_query_set_pairs_output(query, tallies + 1, tallies, tallies + question->edges.count);
    else if (question->kind == KTH)
        knnd_query_set_kth_output(query, type, answers->distances);
    else if (question->kind == MATCHES)
        knnd_query_set_match_output(query, answers->ids, answers->scores, answers->counts);
    else if (question->kind != LISTS)
        knnd_query_set_output(query, answers->ids, type, answers->distances, answers->counts);
    knnd_query_set_edits_output(query, answers->edits, answers->exact);
}
