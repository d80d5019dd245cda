/* A trial of matches. One batch has queries for every k, and a plain scan scores every row. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/random.h"
#include "daemon/engine/residency/device_corpus.h"
#include "daemon/engine/search.h"
#include "daemon/engine/selftest/fixture.h"
#include "daemon/index/inverted/records.h"
#include "daemon/index/scan.h"

/* The most keywords that a row has in one column, if it may have several. */
#define SEVERAL 3

struct rig {
    const struct test_case *test;
    uint64_t random;
    uint32_t items;  /* of each query but the blank ones */
    int64_t *cells;  /* [row][column][SEVERAL] */
    uint8_t *fills;  /* [row][column]: how many of those are keywords */
    uint64_t *ranks; /* [row]: its key over its id */
    struct corpus *corpus;
    struct device_corpus *shelf;
    struct slot *slot;
};

/* ---- Drawing ---- */

static int64_t draw_value(struct rig *rig)
{
    static const int64_t ends[] = {INT64_MIN, INT64_MIN + 1, -1, 0, INT64_MAX - 1, INT64_MAX};
    uint64_t values = rig->test->values, pick = random_below(&rig->random, 20);
    if (values > 0)
        return (int64_t)(random_below(&rig->random, values) - values / 2);
    return pick < sizeof ends / sizeof *ends ? ends[pick] : (int64_t)random_next(&rig->random);
}

static bool draw_row(struct rig *rig, struct records *records, size_t row, struct error *error)
{
    int64_t values[MAX_DIMENSIONS * SEVERAL];
    uint32_t columns[MAX_DIMENSIONS * SEVERAL], count = 0;
    for (uint32_t column = rig->test->dimensions; column-- > 0;) {
        size_t cell = row * rig->test->dimensions + column;
        rig->fills[cell] =
            rig->test->multivalued ? (uint8_t)random_below(&rig->random, SEVERAL + 1) : 1;
        for (size_t i = 0; i < rig->fills[cell]; i++) {
            values[count] = rig->cells[cell * SEVERAL + i] = draw_value(rig);
            columns[count++] = column;
        }
    }
    return records_add_integers(records, values, columns, count, error);
}

static bool draw_corpus(struct rig *rig, struct error *error)
{
    struct records records = {
        .type = {.content = CORPUS_OF_INTEGERS, .columns = rig->test->dimensions}};
    bool ok = true;
    for (size_t row = 0; ok && row < rig->test->rows; row++)
        ok = draw_row(rig, &records, row, error);
    rig->corpus = ok ? corpus_build(&records, 2, NULL, error) : NULL;
    records_clear(&records);
    return rig->corpus != NULL;
}

/* Each item is around a value of one row, which thus scores them all. Some are that value alone. */
static void draw_items(struct rig *rig, struct match_item *items)
{
    const struct test_case *test = rig->test;
    size_t row = random_below(&rig->random, MAX(test->rows, 1));
    uint32_t column = 0, left = test->highest;
    for (uint32_t i = 0; i < rig->items; i++) {
        const uint8_t *fills = rig->fills + row * test->dimensions;
        uint32_t tries = test->dimensions;
        do
            column = (column + 1) % test->dimensions;
        while (fills[column] == 0 && --tries > 0);
        int64_t own = rig->cells[(row * test->dimensions + column) * SEVERAL];
        int64_t other = random_below(&rig->random, 3) == 0 ? draw_value(rig) : own;

        uint64_t later = rig->items - i - 1;
        uint64_t least = left - MIN(left - 1, later * MAX_WEIGHT);
        uint64_t most = MIN(MIN(left - later, MAX_WEIGHT), 2 * (uint64_t)left / (later + 1));
        uint32_t weight = (uint32_t)(least + random_below(&rig->random, most - least + 1));
        items[i] = (struct match_item){MIN(own, other), MAX(own, other), column, weight};
        left -= weight;
    }
}

/* The last has no items, and must not find what others left in the counters. */
static void ask(struct rig *rig, uint32_t k)
{
    struct batch *batch = &rig->slot->batch;
    for (uint32_t i = 0; i <= rig->test->queries; i++) {
        bool is_blank = i == rig->test->queries;
        struct key_range *key_range = &batch->key_ranges[batch->used.queries];
        /* In a trial with slices, every third query claims to read more than one. */
        const struct query_group ask = {.max_key = i % 3 == 0 ? 2 * (uint64_t)rig->test->slice : 0,
                                        .k = k};
        struct match_item *items =
            batch_add(batch, is_blank ? 0 : rig->items * sizeof *items, 1, k, ask);
        *key_range = key_range_of_match(is_blank ? 0 : rig->test->highest,
                                        (uint32_t)(batch->used.query_bytes / sizeof *items),
                                        batch->used.results - k, k);
        if (!is_blank)
            draw_items(rig, items);
    }
}

/* ---- Checking ---- */

static uint32_t score_of(const struct rig *rig, const struct match_item *items, size_t row)
{
    uint32_t score = 0;
    for (const struct match_item *item = items; item < items + rig->items; item++) {
        size_t cell = row * rig->test->dimensions + item->column;
        const int64_t *values = rig->cells + cell * SEVERAL;
        bool any = false;
        for (size_t i = 0; i < rig->fills[cell]; i++)
            any |= values[i] >= item->low && values[i] <= item->high;
        score += any ? item->weight : 0;
    }
    return score;
}

static int compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Returns how many rows score. */
static size_t scan(struct rig *rig, const struct match_item *items)
{
    size_t count = 0;
    for (size_t row = 0; row < rig->test->rows; row++) {
        uint32_t score = score_of(rig, items, row);
        if (score > 0)
            rig->ranks[count++] = (uint64_t)SCORE_OF(score) << 32 | row;
    }
    qsort(rig->ranks, count, sizeof *rig->ranks, compare);
    return count;
}

/* Its counters are no wider than they must be, and its blocks were scored apart. */
static bool check_trace(const struct rig *rig, uint32_t query, struct error *error)
{
    struct trace trace = ((const struct trace *)rig->slot->host[BUF_TRACES])[query];
    uint32_t highest = rig->test->highest;
    uint32_t bits = highest <= UINT8_MAX ? 8 : highest <= UINT16_MAX ? 16 : 32;
    return rig->test->rows == 0 ||
           (trace.k_class == bits && trace.passes >= rig->corpus->shape.blocks) ||
           FAIL(error, ERROR_WRONG_ANSWER, "query %u was scored %u times, in counters of %u bits",
                query, trace.passes, trace.k_class);
}

static bool check_query(struct rig *rig, uint32_t query, struct error *error)
{
    const struct batch *batch = &rig->slot->batch;
    const struct key_range *key_range = &batch->key_ranges[query];
    uint32_t first_item = query > 0 ? key_range[-1].end_item : 0;
    bool is_blank = first_item == key_range->end_item;
    size_t count = is_blank ? 0 : scan(rig, (const struct match_item *)batch->queries + first_item);
    for (uint32_t rank = 0; rank < key_range->results; rank++) {
        uint32_t id = batch->ids[key_range->first_result + rank];
        uint32_t key = batch->counts[key_range->first_result + rank];
        uint64_t due = rank < count ? rig->ranks[rank] : UINT64_MAX;
        if (id != (uint32_t)due || (id != NO_ID && key != due >> 32))
            return FAIL(
                error, ERROR_WRONG_ANSWER,
                "query %u, rank %u of %u, is row %u with %u, but a scan finds row %u with %u",
                query, rank, key_range->results, id, SCORE_OF(key), (uint32_t)due,
                SCORE_OF((uint32_t)(due >> 32)));
    }
    return is_blank || check_trace(rig, query, error);
}

static bool make_slot(struct rig *rig, struct device *device, struct error *error)
{
    struct slot_plan plan = {.leaves = 1, .pairs = 1, .traced = true};
    struct batch_size *size = &plan.capacity;
    for (const uint32_t *k = rig->test->ks; *k > 0; k++) {
        size->queries += rig->test->queries + 1;
        size->results += (rig->test->queries + 1) * MAX(*k, MAX_KNN_K);
    }
    size->groups = size->queries;
    size->queries *= 2; /* for stage_poison() */
    size->query_bytes = (size_t)size->queries * rig->items * sizeof(struct match_item);
    rig->slot = slot_create(device, &plan, error);
    return rig->slot != NULL;
}

static bool perform(struct rig *rig, struct device *device, struct error *error)
{
    const struct strategy strategy = {
        .backend = rig->test->backend, .slice = rig->test->slice, .traced = true};
    if (!draw_corpus(rig, error) || !make_slot(rig, device, error) ||
        (rig->shelf = shelf_create(device, rig->corpus, &strategy, error)) == NULL)
        return false;
    batch_clear(&rig->slot->batch, &match_op);
    for (const uint32_t *k = rig->test->ks; *k > 0; k++)
        ask(rig, *k);
    struct batch_run run = {0};
    bool ok = fixture_poison(rig->slot, error) &&
              search_shelf(rig->slot, rig->shelf, &strategy, &run, error) &&
              check_run(rig->test, &run, error);
    for (uint32_t query = 0; ok && query < rig->slot->batch.used.queries; query++)
        ok = check_query(rig, query, error);
    return ok;
}

bool matches_agree(struct device *device, const struct test_case *test, struct error *error)
{
    size_t rows = MAX(test->rows, 1), cells = rows * test->dimensions;
    struct rig rig = {
        .test = test,
        .random = test->seed,
        .items = MAX(MIN(test->dimensions, test->highest), (test->highest - 1) / MAX_WEIGHT + 1),
        .cells = calloc(cells * SEVERAL, sizeof *rig.cells),
        .fills = calloc(cells, sizeof *rig.fills),
        .ranks = calloc(rows, sizeof *rig.ranks),
    };
    bool ok = rig.cells != NULL && rig.fills != NULL && rig.ranks != NULL
                  ? perform(&rig, device, error)
                  : error_no_memory(error);
    slot_destroy(rig.slot);
    shelf_destroy(rig.shelf);
    corpus_destroy(rig.corpus);
    free(rig.ranks);
    free(rig.fills);
    free(rig.cells);
    if (!ok)
        error_wrap(error, "%s matches%s, %u x %u, scores up to %u, seed %" PRIu64,
                   backend_tuning(test->backend)->name, test->multivalued ? ", multivalued" : "",
                   test->rows, test->dimensions, test->highest, test->seed);
    return ok;
}
