/* The k rows with the highest scores. Each trip answers a run of queries. Of text it fetches more
 * than k candidates for each, and the worker reranks those. */
#include <math.h>

#include "daemon/core/queries/question.h"
#include "daemon/core/queries/wishes.h"

/* Unless the request says how many candidates: so many for each answer, and at least so many. */
#define CANDIDATES_EACH 8
#define MIN_CANDIDATES 128

/* Reranking holds its batch's slot. It may take so many steps for one query, or for several. */
#define MAX_STEPS (UINT64_C(1) << 26)
#define BATCH_STEPS (UINT64_C(1) << 23)

struct matching {
    struct search search;
    struct wishes wishes;
    uint32_t k; /* the item's is that of the candidates */
    bool is_text, with_labels;
};

static struct matching *matching_of(struct search *search)
{
    return CONTAINER_OF(search, struct matching, search);
}

/* The bytes of arrays for one query, in a reply. */
static size_t row_size(const struct matching *self)
{
    size_t id = self->with_labels ? sizeof(int64_t) : sizeof(uint32_t);
    size_t spelling = self->is_text ? sizeof(uint32_t) + sizeof(bool) : 0;
    return sizeof(uint32_t) + self->k * (id + sizeof(uint32_t) + spelling);
}

/* ---- Asking ---- */

static bool choose_candidates(struct matching *self, uint32_t asked, struct error *error)
{
    uint32_t *candidates = &self->search.item.group.k;
    if (!self->is_text) {
        *candidates = self->k;
        return asked == 0 || FAIL(error, ERROR_INVALID, "only text has candidates to rerank");
    }
    if (asked > MAX_K)
        return FAIL(error, ERROR_LIMIT, "there are %u candidates, above the limit of %u", asked,
                    MAX_K);
    *candidates = asked > 0 ? asked : MIN(MAX(self->k * CANDIDATES_EACH, MIN_CANDIDATES), MAX_K);
    if (*candidates < self->k)
        return FAIL(error, ERROR_INVALID, "%u candidates are fewer than k, which is %u", asked,
                    self->k);
    uint64_t steps = rerank_steps(self->wishes.corpus, self->wishes.longest, *candidates);
    self->search.item.max_batch_size = (uint32_t)MAX(BATCH_STEPS / (steps + 1), 1);
    return steps <= MAX_STEPS ||
           FAIL(error, ERROR_LIMIT,
                "%u candidates are too many to rerank for a query of %zu bytes, among lines of up "
                "to %u: ask for fewer",
                *candidates, self->wishes.longest, self->wishes.corpus->longest_line);
}

static bool start(struct search *search, const Knnd__Request *request, struct error *error)
{
    struct matching *self = matching_of(search);
    const Knnd__Match *match = request->match;
    struct work_item *item = &search->item;
    self->k = match->k;
    self->is_text = item->index->data.corpus->shape.type.content == CORPUS_OF_TEXT;
    self->with_labels = item->index->data.is_labelled && !match->row_numbers;
    if (!check_k(match->k, error) || !wishes_init(&self->wishes, item->index, match, error) ||
        !search_allocate(search, wishes_size(&self->wishes), error) ||
        !wishes_weigh(&self->wishes, match, search->extra, error) ||
        !choose_candidates(self, match->candidates, error))
        return false;

    search->queries = (struct queries){.first_row = match->first_row, .count = self->wishes.count};
    search->task.work = (uint64_t)self->wishes.count * item->group.k;
    search->task.cost += ragged_size(&self->wishes.given) + self->wishes.count * sizeof(uint64_t);
    search->task.cost += MIN(self->wishes.count * row_size(self), PIECE_BYTES);
    item->op = &match_op;
    item->element_size = sizeof(struct match_item);
    /* Rounded up, so that requests that read about as much share a pace. */
    item->group.max_key = (uint64_t)exp2(ceil(log2((double)self->wishes.most_reading + 1)));
    return true;
}

static size_t plan(struct search *search)
{
    const struct matching *self = matching_of(search);
    struct work_item *item = &search->item;
    item->queries =
        (uint32_t)MIN(search->queries.count - search->answered, PIECE_BYTES / row_size(self));
    item->element_starts = self->wishes.item_starts + search->answered;
    return item->queries * row_size(self);
}

static void fill(struct search *search, struct batch *batch)
{
    const struct work_item *item = &search->item;
    struct match_item *items = item->slice.coordinates;
    for (uint32_t i = 0; i < item->slice.queries; i++) {
        uint32_t highest = wishes_write(&matching_of(search)->wishes, search->answered + i, items);
        items += item->element_starts[i + 1] - item->element_starts[i];
        batch->key_ranges[item->slice.first_query + i] =
            key_range_of_match(highest, (uint32_t)(items - (struct match_item *)batch->queries),
                               item->slice.first_result + i * item->group.k, item->group.k);
    }
}

/* ---- Answering ---- */

/* A piece's arrays. The first two are the batch's, whose gaps are closed. */
struct answers {
    uint32_t *ids, *scores;
    struct scratch *scratch;
    size_t rows, results;
};

static void take_row(const struct matching *self, struct answers *answers)
{
    struct scratch *scratch = answers->scratch;
    struct rerank_candidate *candidates = scratch->candidates;
    uint32_t wanted = self->search.item.group.k, count = 0, unproven = 0;
    for (size_t at = answers->rows * wanted; count < wanted && answers->ids[at] != NO_ID; at++)
        candidates[count++] =
            (struct rerank_candidate){answers->ids[at], SCORE_OF(answers->scores[at]), 0};
    if (self->is_text)
        unproven = rerank(self->wishes.corpus,
                          ragged_at(&self->wishes.given, self->search.answered + answers->rows),
                          candidates, count, wanted);

    count = scratch->counts[answers->rows++] = MIN(count, self->k);
    for (const struct rerank_candidate *one = candidates; one < candidates + count; one++) {
        size_t at = answers->results++;
        answers->ids[at] = one->id;
        answers->scores[at] = one->score;
        scratch->distances[at] = one->distance;
        scratch->exact[at] = one->distance < unproven;
    }
}

static void reply(struct matching *self, const struct answers *answers)
{
    struct search *search = &self->search;
    const struct index *index = search->item.index;
    struct scratch *scratch = answers->scratch;
    size_t results = answers->results;

    Knnd__Matches body = KNND__MATCHES__INIT;
    body.generation = index->data.generation;
    body.first_row = search->queries.first_row + search->answered;
    if (answers->rows > 0) {
        body.counts = array_of(scratch->counts, answers->rows, sizeof *scratch->counts);
        body.scores = array_of(answers->scores, results, sizeof *answers->scores);
        if (self->with_labels)
            body.labels = form_labels(index, answers->ids, results, scratch);
        else
            body.ids = array_of(answers->ids, results, sizeof *answers->ids);
        body.distances = array_of(scratch->distances, self->is_text * results, sizeof(uint32_t));
        body.exact = array_of(scratch->exact, self->is_text * results, sizeof(bool));
    }
    search->answered += (uint32_t)answers->rows;
    search_pack(search, KNND__REPLY__BODY_MATCHES, &body);
}

static void answer(struct search *search, struct batch *batch, struct scratch *scratch)
{
    size_t first = search->item.slice.first_result;
    struct answers answers = {batch->ids + first, batch->counts + first, .scratch = scratch};
    while (answers.rows < search->item.slice.queries)
        take_row(matching_of(search), &answers);
    reply(matching_of(search), &answers);
}

static void answer_none(struct search *search)
{
    reply(matching_of(search), &(struct answers){0});
}

static void clear(struct search *search)
{
    ragged_clear(&matching_of(search)->wishes.given);
}

const struct query_handler match_question = {
    .size = sizeof(struct matching),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
    .answer_none = answer_none,
    .clear = clear,
};
