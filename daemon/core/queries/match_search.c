/* Matches: the k rows of an inverted index with the highest scores. A query is a list of items, or
 * a line whose terms become items. Each step answers a run of queries. For text it fetches more
 * than k candidates for each, and the device worker reranks those by edit distance. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/queries/search.h"

/* The default number of candidates to rerank: so many for each answer, with a minimum. */
#define CANDIDATES_PER_ANSWER 8
#define MIN_CANDIDATES 128

/* Reranking holds its batch's slot. It may take so many steps for one query, and for several. */
#define MAX_RERANK_STEPS (UINT64_C(1) << 26)
#define BATCH_RERANK_STEPS (UINT64_C(1) << 23)

/* One query keeps its slot to its end, so it may read the postings only this many times over, and
 * so many more. */
#define MAX_SCANS 16
#define SPARE_READS (UINT64_C(1) << 28)

/* Finding an item's postings in a block costs about as much as reading so many. */
#define READS_PER_LOOKUP 32

_Static_assert(sizeof(struct match_item) == 24, "items lie in a spec as they do on a device");

struct match_search {
    struct search search;
    const struct corpus *corpus;
    uint32_t k; /* the work item's k is the number of candidates */
    bool has_items, is_text, with_labels;

    struct ragged queries; /* each is its items, or its line in normal form */
    size_t longest;        /* of those, in bytes */
    uint64_t *item_starts; /* [query], and then the end */
    int64_t *term_values;  /* room for those of any one line */
};

/* Each answer in a piece has at least an id and a score. */
#define MAX_ANSWERS (PIECE_BYTES / (2 * sizeof(uint32_t)))

struct match_scratch {
    struct rerank_candidate candidates[MAX_K];
    uint32_t counts[PIECE_BYTES / sizeof(uint32_t)];
    int64_t labels[MAX_ANSWERS];
    uint32_t distances[MAX_ANSWERS];
    bool exact[MAX_ANSWERS];
};

_Static_assert(sizeof(struct match_scratch) <= SCRATCH_BYTES, "a worker's scratch holds it");

/* The size of what the spec's `lengths` count. */
static size_t unit_size(const struct match_search *self)
{
    return self->has_items ? sizeof(struct match_item) : 1;
}

/* The bytes of arrays for one query, in a result. */
static size_t row_size(const struct match_search *self)
{
    size_t id = self->with_labels ? sizeof(int64_t) : sizeof(uint32_t);
    size_t edit_distance = self->is_text ? sizeof(uint32_t) + sizeof(bool) : 0;
    return sizeof(uint32_t) + self->k * (id + sizeof(uint32_t) + edit_distance);
}

/* ---- Copying the queries ---- */

static bool copy_query(struct match_search *self, struct string query, struct error *error)
{
    if (!self->has_items)
        return corpus_add_line(&self->corpus->shape.type, &self->queries, query, error);
    void *items = ragged_add(&self->queries, query.size);
    if (items != NULL)
        memcpy(items, query.bytes, query.size);
    return items != NULL || error_no_memory(error);
}

static bool copy_queries(struct match_search *self, const struct match_spec *spec,
                         struct error *error)
{
    enum corpus_content held = self->corpus->shape.type.content, asked;
    if (!dtype_to_content(spec->dtype, &asked, error))
        return false;
    if (asked != held)
        return FAIL(error, ERROR_INVALID, "index '%s' holds %s, but the queries are of %s",
                    self->search.item.index->name, corpus_content_name(held),
                    corpus_content_name(asked));
    size_t count;
    if (!count_ragged_rows(spec->lengths, spec->queries, unit_size(self), &count, error))
        return false;
    self->search.count = (uint32_t)count;

    if (!ragged_make_room(&self->queries, self->search.count, spec->queries.size))
        return error_no_memory(error);
    for (size_t nth = 0, at = 0, size; nth < count; nth++, at += size) {
        size = bytes_u32(spec->lengths, nth) * unit_size(self);
        if (!copy_query(self, (struct string){bytes_at(spec->queries, at), size}, error))
            return FAIL_IN(error, "bad query: row %" PRIu64, self->search.first_row + nth);
        self->longest = MAX(self->longest, ragged_at(&self->queries, nth).size);
    }
    ragged_trim(&self->queries);
    return true;
}

/* ---- What a query costs ---- */

struct match_cost {
    size_t items;
    uint64_t max_score;
    uint64_t reads, block_reads; /* of postings, at most: in all, and in any one block */
};

static uint64_t reads_of_item(const struct posting_counts *counts, const struct match_item *item)
{
    const struct column_size *size = &counts->columns[item->column];
    uint64_t values = MIN((uint64_t)item->high - (uint64_t)item->low, UINT32_MAX) + 1;
    return MIN(values * size->per_value, size->postings);
}

static int by_column_and_low(const void *first, const void *second)
{
    const struct match_item *a = first, *b = second;
    if (a->column != b->column)
        return a->column < b->column ? -1 : 1;
    return (a->low > b->low) - (a->low < b->low);
}

/* Items that do not overlap read each posting at most once between them. Sorts the items. */
static uint64_t reads_by_overlap(const struct posting_counts *counts, struct match_item *items,
                                 size_t count)
{
    qsort(items, count, sizeof *items, by_column_and_low);
    uint64_t reads = counts->total;
    for (const struct match_item *apart = items, *item = items + 1; item < items + count; item++) {
        if (item->column == apart->column && item->low <= apart->high)
            reads += reads_of_item(counts, item);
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
        reads += reads_of_item(counts, &items[i]);
    uint64_t by_overlap = reads > counts->total ? reads_by_overlap(counts, items, count) : reads;
    return MIN(reads, by_overlap);
}

/* No two of a line's keywords are the same, so they never overlap. */
static uint64_t reads_of_terms(const struct posting_counts *counts, size_t count)
{
    return MIN(count * counts->columns[0].per_value, counts->total);
}

/* The bytes that a device reads to score one block. Wider counters hold fewer rows at a time. */
static uint64_t bytes_per_block(struct match_cost cost)
{
    uint64_t reads = cost.block_reads + cost.items * READS_PER_LOOKUP;
    return (reads * sizeof(uint32_t) + POSTING_BLOCK) * COUNTER_BITS(cost.max_score) / 8;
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

static bool measure_items(const struct corpus *corpus, struct string query, struct match_cost *cost,
                          struct error *error)
{
    struct match_item *items = (struct match_item *)query.bytes;
    *cost = (struct match_cost){.items = query.size / sizeof *items};
    for (size_t i = 0; i < cost->items; i++) {
        if (!check_item(corpus, &items[i], error))
            return FAIL_IN(error, "item %zu", i);
        cost->max_score += items[i].weight;
    }
    cost->reads = reads_of_items(&corpus->in_all, items, cost->items);
    cost->block_reads = reads_of_items(&corpus->in_a_block, items, cost->items);
    return true;
}

static struct match_cost measure_line(const struct corpus *corpus, struct string line)
{
    size_t terms = terms_count(corpus->shape.type.gram, line);
    return (struct match_cost){terms, terms, reads_of_terms(&corpus->in_all, terms),
                               reads_of_terms(&corpus->in_a_block, terms)};
}

/* Checks one query, and sets its cost. */
static bool measure_query(const struct match_search *self, size_t nth, struct match_cost *cost,
                          struct error *error)
{
    struct string query = ragged_at(&self->queries, nth);
    if (!self->has_items)
        *cost = measure_line(self->corpus, query);
    else if (!measure_items(self->corpus, query, cost, error))
        return false;

    if (cost->max_score > UINT32_MAX)
        return FAIL(error, ERROR_LIMIT,
                    "its weights add up to %" PRIu64 ", above the highest score of %u",
                    cost->max_score, UINT32_MAX);
    if (cost->items > MAX_ITEMS)
        return FAIL(error, ERROR_LIMIT, "it has %zu %s, above the limit of %u", cost->items,
                    self->has_items ? "items" : "tokens", MAX_ITEMS);
    return cost->reads <= (uint64_t)self->corpus->shape.postings * MAX_SCANS + SPARE_READS ||
           FAIL(error, ERROR_LIMIT,
                "its items overlap so much that it could read the index more than %d times over",
                MAX_SCANS);
}

/* Checks every query, and sets `item_starts`. */
static bool measure_queries(struct match_search *self, struct error *error)
{
    struct search *search = &self->search;
    size_t starts = (size_t)search->count + 1;
    size_t terms = self->has_items ? 0 : MIN(self->longest + MAX_GRAM, MAX_ITEMS);
    if (!search_allocate(search, starts * sizeof(uint64_t) + terms * sizeof(int64_t), error))
        return false;
    self->item_starts = search->extra;
    self->term_values = (int64_t *)(self->item_starts + starts);

    uint64_t max_bytes = 0;
    self->item_starts[0] = 0;
    for (size_t nth = 0; nth < search->count; nth++) {
        struct match_cost cost;
        if (!measure_query(self, nth, &cost, error))
            return FAIL_IN(error, "bad query: row %" PRIu64, self->search.first_row + nth);
        self->item_starts[nth + 1] = self->item_starts[nth] + cost.items;
        max_bytes = MAX(max_bytes, bytes_per_block(cost));
    }
    /* The op does not read this. It keys the batcher's estimate, and is rounded up so that requests
     * that read about as much share one. */
    search->item.group.max_key = (uint64_t)exp2(ceil(log2((double)max_bytes + 1)));
    return true;
}

static bool choose_candidates(struct match_search *self, uint32_t asked, struct error *error)
{
    struct work_item *item = &self->search.item;
    if (!self->is_text) {
        item->group.k = self->k;
        return asked == 0 || FAIL(error, ERROR_INVALID, "only text has candidates to rerank");
    }
    if (asked > MAX_K)
        return FAIL(error, ERROR_LIMIT, "there are %u candidates, above the limit of %u", asked,
                    MAX_K);
    item->group.k =
        asked > 0 ? asked : MIN(MAX(self->k * CANDIDATES_PER_ANSWER, MIN_CANDIDATES), MAX_K);
    if (item->group.k < self->k)
        return FAIL(error, ERROR_INVALID, "%u candidates are fewer than k, which is %u", asked,
                    self->k);
    uint64_t steps = rerank_steps(self->corpus, self->longest, item->group.k);
    item->max_batch_size = (uint32_t)MAX(BATCH_RERANK_STEPS / (steps + 1), 1);
    return steps <= MAX_RERANK_STEPS ||
           FAIL(error, ERROR_LIMIT,
                "%u candidates are too many to rerank for a query of %zu bytes, among lines of up "
                "to %u: ask for fewer",
                item->group.k, self->longest, self->corpus->longest_line);
}

/* ---- On the loop ---- */

static bool start(struct search *search, const void *any_spec, struct error *error)
{
    struct match_search *self = (struct match_search *)search;
    const struct match_spec *spec = any_spec;
    const struct dataset *data = &search->item.index->data;
    self->corpus = data->corpus;
    self->k = spec->k;
    self->has_items = data->corpus->shape.type.content == CORPUS_OF_INTEGERS;
    self->is_text = data->corpus->shape.type.content == CORPUS_OF_TEXT;
    self->with_labels = data->is_labelled && !spec->row_numbers;
    search->first_row = spec->first_row;
    if (!check_k(spec->k, error) || !copy_queries(self, spec, error) ||
        !measure_queries(self, error) || !choose_candidates(self, spec->candidates, error))
        return false;

    search->task.work = (uint64_t)search->count * search->item.group.k;
    search->task.cost += ragged_size(&self->queries) + search->count * sizeof(uint64_t);
    search->task.cost += MIN(search->count * row_size(self), PIECE_BYTES);
    search->item.op = &match_op;
    search->item.element_size = sizeof(struct match_item);
    return true;
}

static size_t plan(struct search *search)
{
    const struct match_search *self = (struct match_search *)search;
    struct work_item *item = &search->item;
    item->queries = (uint32_t)MIN(search->count - search->answered, PIECE_BYTES / row_size(self));
    item->element_starts = self->item_starts + search->answered;
    return item->queries * row_size(self);
}

static void answer_empty(struct search *search)
{
    search_reply(search, &(struct match_result){.generation = search->item.index->data.generation,
                                                .first_row = search->first_row});
}

static void clear(struct search *search)
{
    ragged_clear(&((struct match_search *)search)->queries);
}

/* ---- On a device worker ---- */

/* A term that the index lacks gets a value that no keyword has. */
static void write_terms(const struct match_search *self, struct string line,
                        struct match_item *items)
{
    int64_t *values = self->term_values;
    size_t count = 0;
    struct term_iterator terms;
    term_iterator_init(&terms, self->corpus->shape.type.gram, line);
    for (struct string term; term_iterator_next(&terms, &term);)
        values[count++] = lexicon_find(&self->corpus->lexicon, term);
    terms_to_values(values, count);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct match_item){values[i], values[i], .weight = 1};
}

static void fill(struct search *search, struct batch *batch)
{
    const struct match_search *self = (struct match_search *)search;
    const struct work_item *work = &search->item;
    struct match_item *items = work->slice.input;
    for (uint32_t i = 0; i < work->slice.queries; i++) {
        struct string query = ragged_at(&self->queries, search->answered + i);
        if (self->has_items)
            memcpy(items, query.bytes, query.size);
        else
            write_terms(self, query, items);

        uint32_t max_score = 0;
        for (uint64_t at = work->element_starts[i]; at < work->element_starts[i + 1]; at++)
            max_score += items++->weight;
        key_range_set_match(&batch->key_ranges[work->slice.first_query + i], max_score,
                            (uint32_t)(items - (struct match_item *)batch->queries),
                            work->slice.first_result + i * work->group.k, work->group.k);
    }
}

/* The slice's ids and scores in the batch, whose gaps are closed as its rows are taken. */
struct match_rows {
    uint32_t *ids, *scores;
    size_t rows, results; /* taken so far */
};

static void take_row(const struct match_search *self, struct match_rows *taken,
                     struct match_scratch *scratch)
{
    struct rerank_candidate *candidates = scratch->candidates;
    uint32_t wanted = self->search.item.group.k, count = 0, unproven = 0;
    for (size_t at = taken->rows * wanted; count < wanted && taken->ids[at] != NO_ID; at++)
        candidates[count++] =
            (struct rerank_candidate){taken->ids[at], SCORE_OF(taken->scores[at]), 0};
    if (self->is_text)
        unproven =
            rerank(self->corpus, ragged_at(&self->queries, self->search.answered + taken->rows),
                   candidates, count, wanted);

    count = scratch->counts[taken->rows++] = MIN(count, self->k);
    for (const struct rerank_candidate *one = candidates; one < candidates + count; one++) {
        size_t at = taken->results++;
        taken->ids[at] = one->id;
        taken->scores[at] = one->score;
        scratch->distances[at] = one->distance;
        scratch->exact[at] = one->distance < unproven;
    }
}

static void answer(struct search *search, struct batch *batch, void *any_scratch)
{
    const struct match_search *self = (struct match_search *)search;
    struct match_scratch *scratch = any_scratch;
    size_t first = search->item.slice.first_result;
    struct match_rows taken = {.ids = batch->ids + first, .scores = batch->counts + first};
    while (taken.rows < search->item.slice.queries)
        take_row(self, &taken, scratch);

    size_t reranked = self->is_text ? taken.results : 0;
    struct match_result result = {
        .generation = search->item.index->data.generation,
        .first_row = search->first_row + search->answered,
        .counts = bytes_of(scratch->counts, taken.rows, sizeof *scratch->counts),
        .scores = bytes_of(taken.scores, taken.results, sizeof *taken.scores),
        .distances = bytes_of(scratch->distances, reranked, sizeof *scratch->distances),
        .exact = bytes_of(scratch->exact, reranked, sizeof *scratch->exact),
    };
    if (self->with_labels)
        result.labels = search_labels(search, taken.ids, taken.results, scratch->labels);
    else
        result.ids = bytes_of(taken.ids, taken.results, sizeof *taken.ids);
    search->answered += (uint32_t)taken.rows;
    search_reply(search, &result);
}

const struct query_handler match_handler = {
    .kind = &inverted_kind,
    .size = sizeof(struct match_search),
    .start = start,
    .plan = plan,
    .fill = fill,
    .answer = answer,
    .answer_empty = answer_empty,
    .clear = clear,
};
