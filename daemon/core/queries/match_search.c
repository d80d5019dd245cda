/* The k rows with the highest scores. Each trip answers a run of queries. Of text it fetches more
 * than k candidates for each, and the worker reranks those. */
#include <math.h>

#include "daemon/core/queries/question.h"
#include "daemon/core/queries/wishes.h"
#include "daemon/server/protobuf/fields.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

_Static_assert(sizeof(struct match_item) == 24, "items lie on the wire as they do on a device");

/* One query keeps its slot to its end, so it may read the postings only this many times over, and
 * so many more. */
#define MAX_SCANS 16
#define SPARE_READS (UINT64_C(1) << 28)
/* Finding an item's postings in a block costs about as much as reading so many. */
#define READS_PER_LOOKUP 32

static bool has_items(const struct wishes *wishes)
{
    return wishes->corpus->shape.type.content == CORPUS_OF_INTEGERS;
}

static size_t unit_size(const struct wishes *wishes)
{
    return has_items(wishes) ? sizeof(struct match_item) : 1;
}

static bool blame(const Knnd__Match *match, size_t query, struct error *error)
{
    error_wrap(error, "bad query: row %" PRIu64, match->first_row + query);
    return false;
}

static bool copy_one(struct wishes *wishes, struct string query, struct error *error)
{
    if (!has_items(wishes))
        return corpus_add_line(&wishes->corpus->shape.type, &wishes->given, query, error);
    void *items = ragged_add(&wishes->given, query.size);
    if (items != NULL)
        memcpy(items, query.bytes, query.size);
    return items != NULL || error_no_memory(error);
}

static bool copy_all(struct wishes *wishes, const Knnd__Match *match, struct error *error)
{
    if (!ragged_make_room(&wishes->given, wishes->count, match->queries.len))
        return error_no_memory(error);
    for (size_t query = 0, at = 0, size; query < wishes->count; query++, at += size) {
        size = length_at(&match->lengths, query) * unit_size(wishes);
        if (!copy_one(wishes, (struct string){bytes_at(&match->queries, at), size}, error))
            return blame(match, query, error);
        wishes->longest = MAX(wishes->longest, ragged_at(&wishes->given, query).size);
    }
    ragged_trim(&wishes->given);
    return true;
}

bool wishes_init(struct wishes *wishes, const struct index *index, const Knnd__Match *match,
                 struct error *error)
{
    *wishes = (struct wishes){.corpus = index->data.corpus};
    enum corpus_content held = wishes->corpus->shape.type.content, asked;
    if (!content_from_wire(match->dtype, &asked, error))
        return false;
    if (asked != held)
        return FAIL(error, ERROR_INVALID, "index '%s' holds %s, but the queries are of %s",
                    index->name, corpus_content_name(held), corpus_content_name(asked));
    size_t count;
    if (!lengths_from_wire(&match->lengths, &match->queries, unit_size(wishes), &count, error))
        return false;
    wishes->count = (uint32_t)count;
    return copy_all(wishes, match, error);
}

static size_t most_terms(const struct wishes *wishes)
{
    return has_items(wishes) ? 0 : MIN(wishes->longest + MAX_GRAM, MAX_ITEMS);
}

size_t wishes_size(const struct wishes *wishes)
{
    return ((size_t)wishes->count + 1) * sizeof *wishes->item_starts +
           most_terms(wishes) * sizeof *wishes->values;
}

/* ---- What a query costs ---- */

struct cost {
    size_t items;
    uint64_t highest;              /* score */
    uint64_t reads, segment_reads; /* of postings, at most: in all, and in any one block */
};

static uint64_t reads_of(const struct posting_counts *counts, const struct match_item *item)
{
    const struct column_size *size = &counts->columns[item->column];
    uint64_t values = MIN((uint64_t)item->high - (uint64_t)item->low, UINT32_MAX) + 1;
    return MIN(values * size->per_value, size->postings);
}

static int compare(const void *first, const void *second)
{
    const struct match_item *a = first, *b = second;
    if (a->column != b->column)
        return a->column < b->column ? -1 : 1;
    return (a->low > b->low) - (a->low < b->low);
}

/* Those that do not overlap read each posting once between them. It reorders the items. */
static uint64_t reads_by_overlap(const struct posting_counts *counts, struct match_item *items,
                                 size_t count)
{
    qsort(items, count, sizeof *items, compare);
    uint64_t reads = counts->total;
    for (const struct match_item *apart = items, *item = items + 1; item < items + count; item++) {
        if (item->column == apart->column && item->low <= apart->high)
            reads += reads_of(counts, item);
        else
            apart = item;
    }
    return reads;
}

static uint64_t reads_of_items(const struct posting_counts *counts, struct match_item *items,
                               size_t count)
{
    uint64_t reads = 0;
    for (size_t i = 0; i < count; i++)
        reads += reads_of(counts, &items[i]);
    uint64_t by_overlap = reads > counts->total ? reads_by_overlap(counts, items, count) : reads;
    return MIN(reads, by_overlap);
}

/* No two of a line's keywords are the same. */
static uint64_t reads_of_terms(const struct posting_counts *counts, size_t count)
{
    return MIN(count * counts->columns[0].per_value, counts->total);
}

/* The bytes that scoring one block reads. Wider counters hold fewer rows at a time. */
static uint64_t reading_of(struct cost cost)
{
    uint64_t reads = cost.segment_reads + cost.items * READS_PER_LOOKUP;
    return (reads * sizeof(uint32_t) + POSTING_BLOCK) * COUNTER_BITS(cost.highest) / 8;
}

/* ---- Checking ---- */

static bool check_item(const struct corpus *corpus, const struct match_item *item,
                       struct error *error)
{
    if (item->column >= corpus->shape.type.columns)
        return FAIL(error, ERROR_INVALID, "the index has columns 0 to %u, so not column %u",
                    corpus->shape.type.columns - 1, item->column);
    if (item->low > item->high)
        return FAIL(error, ERROR_INVALID, "its low, %" PRId64 ", is above its high, %" PRId64,
                    item->low, item->high);
    return (item->weight >= 1 && item->weight <= MAX_WEIGHT) ||
           FAIL(error, ERROR_INVALID, "a weight is from 1 to %u, not %u", MAX_WEIGHT, item->weight);
}

static bool weigh_items(const struct corpus *corpus, struct match_item *items, struct cost *cost,
                        struct error *error)
{
    for (size_t i = 0; i < cost->items; i++) {
        if (!check_item(corpus, &items[i], error)) {
            error_wrap(error, "item %zu", i);
            return false;
        }
        cost->highest += items[i].weight;
    }
    cost->reads = reads_of_items(&corpus->in_all, items, cost->items);
    cost->segment_reads = reads_of_items(&corpus->in_a_block, items, cost->items);
    return true;
}

static void weigh_line(const struct corpus *corpus, struct string line, struct cost *cost)
{
    cost->highest = cost->items = terms_count(corpus->shape.type.gram, line);
    cost->reads = reads_of_terms(&corpus->in_all, cost->items);
    cost->segment_reads = reads_of_terms(&corpus->in_a_block, cost->items);
}

static bool check_cost(const struct wishes *wishes, struct cost cost, struct error *error)
{
    if (cost.highest > UINT32_MAX)
        return FAIL(error, ERROR_LIMIT,
                    "its weights add up to %" PRIu64 ", above the highest score of %u",
                    cost.highest, UINT32_MAX);
    if (cost.items > MAX_ITEMS)
        return FAIL(error, ERROR_LIMIT, "it has %zu %s, above the limit of %u", cost.items,
                    has_items(wishes) ? "items" : "tokens", MAX_ITEMS);
    return cost.reads <= (uint64_t)wishes->corpus->shape.postings * MAX_SCANS + SPARE_READS ||
           FAIL(error, ERROR_LIMIT,
                "its items overlap so much that it could read the index more than %d times over",
                MAX_SCANS);
}

static bool weigh_one(struct wishes *wishes, size_t query, struct error *error)
{
    struct string given = ragged_at(&wishes->given, query);
    struct cost cost = {.items = given.size / unit_size(wishes)};
    if (!has_items(wishes))
        weigh_line(wishes->corpus, given, &cost);
    else if (!weigh_items(wishes->corpus, (struct match_item *)given.bytes, &cost, error))
        return false;
    if (!check_cost(wishes, cost, error))
        return false;
    wishes->item_starts[query + 1] = wishes->item_starts[query] + cost.items;
    wishes->most_reading = MAX(wishes->most_reading, reading_of(cost));
    return true;
}

bool wishes_weigh(struct wishes *wishes, const Knnd__Match *match, void *room, struct error *error)
{
    wishes->item_starts = room;
    wishes->values = (int64_t *)(wishes->item_starts + wishes->count + 1);
    wishes->item_starts[0] = 0;
    for (size_t query = 0; query < wishes->count; query++) {
        if (!weigh_one(wishes, query, error))
            return blame(match, query, error);
    }
    return true;
}

/* ---- Writing ---- */

/* A term that the index lacks has a number that no keyword does. */
static void write_terms(const struct wishes *wishes, struct string line, struct match_item *items)
{
    struct term_iterator cutter;
    size_t count = 0;
    term_iterator_init(&cutter, wishes->corpus->shape.type.gram, line);
    for (struct string term; term_iterator_next(&cutter, &term);)
        wishes->values[count++] = lexicon_find(&wishes->corpus->lexicon, term);
    terms_to_values(wishes->values, count);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct match_item){wishes->values[i], wishes->values[i], .weight = 1};
}

uint32_t wishes_write(const struct wishes *wishes, size_t query, struct match_item *items)
{
    struct string given = ragged_at(&wishes->given, query);
    if (has_items(wishes))
        memcpy(items, given.bytes, given.size);
    else
        write_terms(wishes, given, items);
    uint32_t highest = 0;
    for (size_t i = 0; i < wishes->item_starts[query + 1] - wishes->item_starts[query]; i++)
        highest += items[i].weight;
    return highest;
}
