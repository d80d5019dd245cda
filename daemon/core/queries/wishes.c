#include "daemon/core/queries/wishes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/server/protobuf/fields.h"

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
