#include "client/lib/match.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/piece.h"

_Static_assert(sizeof(knnd_item) == 24, "items lie on the wire as they do in memory");

struct request *match_ask(knnd_call *call, const knnd_query *query, size_t first, size_t rows)
{
    Knnd__Match body = KNND__MATCH__INIT;
    body.name = (char *)query->index;
    body.generation = call->generation;
    body.k = query->k;
    body.dtype = (Knnd__Dtype)query->dtype;
    body.queries = runs_bytes(&query->runs, first, rows);
    body.first_row = query_row_number(query, first);
    body.row_numbers = query->row_numbers;
    body.candidates = query->candidates;
    if (!runs_lengths(call, &query->runs, first, rows, &body.lengths))
        return NULL;
    struct request *request = call_request(call, KNND__REQUEST__BODY_MATCH, &body);
    free(body.lengths.data);
    return request;
}

static uint32_t word_at(ProtobufCBinaryData words, size_t at)
{
    return ((const loose_u32 *)words.data)[at];
}

bool matches_check(const Knnd__Matches *matches, const knnd_query *query, size_t *rows)
{
    size_t total;
    if (!counts_add_up(matches->counts, query->k, &total))
        return false;
    *rows = matches->counts.len / sizeof(uint32_t);
    size_t edits = query->dtype == KNND_TEXT ? total : 0;
    return ids_agree(matches->ids, matches->labels, query, total) &&
           matches->scores.len == total * sizeof(uint32_t) &&
           matches->distances.len == edits * sizeof(uint32_t) && matches->exact.len == edits;
}

struct answer {
    int64_t id;
    uint32_t score, edits;
    bool exact;
};

static struct answer answer_at(const Knnd__Matches *matches, size_t at)
{
    struct answer answer = {.score = word_at(matches->scores, at)};
    if (matches->labels.len > 0)
        memcpy(&answer.id, matches->labels.data + at * sizeof answer.id, sizeof answer.id);
    else
        answer.id = word_at(matches->ids, at);
    if (matches->exact.len > 0) {
        answer.edits = word_at(matches->distances, at);
        answer.exact = matches->exact.data[at] != 0;
    }
    return answer;
}

static void store(const struct output *output, size_t at, struct answer answer)
{
    if (output->ids != NULL)
        output->ids[at] = answer.id;
    if (output->scores != NULL)
        output->scores[at] = answer.score;
    if (output->edits != NULL)
        output->edits[at] = answer.edits;
    if (output->exact != NULL)
        output->exact[at] = answer.exact;
}

void matches_store(const Knnd__Matches *matches, const knnd_query *query, size_t first_row)
{
    static const struct answer padding = {.id = -1, .edits = UINT32_MAX};
    const struct output *output = &query->output;
    for (size_t row = 0, from = 0; row < matches->counts.len / sizeof(uint32_t); row++) {
        uint32_t count = word_at(matches->counts, row);
        if (output->counts != NULL)
            output->counts[first_row + row] = count;
        for (size_t rank = 0; rank < query->k; rank++)
            store(output, (first_row + row) * query->k + rank,
                  rank < count ? answer_at(matches, from++) : padding);
    }
}
