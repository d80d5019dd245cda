/* OP_MATCH: the k rows of an inverted index with the highest scores. A score is the key of a radix
 * select: see kernels/match/match.cl. */
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "daemon/engine/ops/select.h"
#include "daemon/engine/selftest/fixture.h"
#include "daemon/engine/selftest/trial.h"
#include "daemon/index/inverted/records.h"

/* Its scratch: a score for each row of one posting block. */
#define BUF_PRESCORED BUF_SCRATCH
#define PRESCORED_SIZE (POSTING_BLOCK * sizeof(cl_uint))

/* More than the local memory that match.cl takes besides its counters. */
#define BESIDE_COUNTERS (8 << 10)

static uint32_t parallelism(const struct dataset *data)
{
    return data->corpus->shape.blocks;
}

/* Each query has a selection, and then two counts for each block in the room of the radix counts.
 */
static uint32_t max_queries(const struct batch_size *capacity, const struct dataset *data)
{
    uint32_t selections = most_selections(capacity);
    return MIN(selections, (selections * RADIX_BINS - 1) / (2 * data->corpus->shape.blocks));
}

static bool compile_kernels(const struct compilation *compilation)
{
    static const struct match_tuning {
        struct grid grid;
        uint32_t words; /* of counters in a work-group, at most; a power of two */
    } tunings[BACKENDS] = {
        [BACKEND_PTX] = {{256, 1, 0}, POSTING_BLOCK / 4},
        [BACKEND_PORTABLE] = {{64, 1, 1000}, POSTING_BLOCK / 8},
        [BACKEND_VECTOR] = {{1, 1, 2048}, POSTING_BLOCK / 4},
    };
    const struct match_tuning *tuning = &tunings[compilation->variant->backend];
    uint64_t memory = compilation->device->info.local_memory;
    uint32_t words = tuning->words;
    while (words > 1 && words * sizeof(cl_uint) + BESIDE_COUNTERS > memory)
        words /= 2;
    return compile(compilation, &match_source, tuning->grid, "-DF64=0 -DWORDS=%uU", words) &&
           select_compile_sort(compilation) && select_compile_narrow(compilation) &&
           compile_query_sort(compilation);
}

/* ---- Scoring. A task is one query in one posting block. ---- */

/* Launches a kernel that starts with MATCH_ARGUMENTS, which this completes. */
static bool launch(const struct exec *exec, size_t groups, struct kernel_call call,
                   struct match_args args)
{
    const struct resident *resident = exec->resident;
    args.directory = resident->corpus_parts[CORPUS_DIRECTORY];
    args.values = resident->corpus_parts[CORPUS_VALUES];
    args.starts = resident->corpus_parts[CORPUS_STARTS];
    args.postings = resident->corpus_parts[CORPUS_POSTINGS];
    args.priors = resident->corpus_parts[CORPUS_PRIORS];
    args.columns = resident->corpus.type.columns;
    args.row_count = resident->corpus.rows;
    args.blocks = resident->corpus.blocks;
    args.items = exec_buffer(exec, BUF_INPUT);
    args.key_ranges = exec_buffer(exec, BUF_KEY_RANGES);
    args.traces = exec_traces(exec);
    *(struct match_args *)call.arguments = args;
    return exec_launch(exec, groups, call);
}

/* For queries whose tasks each read up to so many bytes. */
static bool run_short_tasks(const struct exec *exec, struct kernel_call call,
                            struct match_args args, double each)
{
    cl_uint tasks = args.query_count * exec->resident->corpus.blocks;
    bool ok = true;
    for (cl_uint count = 0; ok && args.first_task < tasks; args.first_task += count) {
        ok = exec_reserve_part(exec, tasks - args.first_task, each, &count);
        args.end_task = args.first_task + count;
        ok = ok && launch(exec, count, call, args);
    }
    return ok;
}

/* Adds up the scores of one task, which reads up to so many bytes, some items at a time. */
static bool prescore(const struct exec *exec, struct match_args task, double bytes)
{
    const struct key_range *range = &exec->slot->batch.key_ranges[task.first_query];
    cl_uint first = task.first_query > 0 ? range[-1].end_item : 0;
    double each = fmax(bytes / MAX(range->end_item - first, 1), PRESCORED_SIZE);
    bool ok = exec_clear(exec, BUF_PRESCORED, PRESCORED_SIZE);
    for (cl_uint count = 0; ok && first < range->end_item; first += count)
        ok = exec_reserve_part(exec, range->end_item - first, each, &count) &&
             launch(exec, MIN(count, exec_units(exec)),
                    CALL(match_prescore, .first_item = first, .item_count = count,
                         .sums = exec_buffer(exec, BUF_PRESCORED)),
                    task);
    return ok;
}

/* For queries of which one task would keep a compute unit for more than a slice. */
static bool run_long_tasks(const struct exec *exec, struct kernel_call call, struct match_args all,
                           double each)
{
    bool ok = true;
    for (cl_uint query = all.first_query; query < all.first_query + all.query_count; query++) {
        for (cl_uint block = 0; ok && block < exec->resident->corpus.blocks; block++) {
            struct match_args task = {
                .first_query = query, .query_count = 1, .first_task = block, .end_task = block + 1};
            ok = prescore(exec, task, each);
            task.prescored = exec_buffer(exec, BUF_PRESCORED);
            ok = ok && launch(exec, 1, call, task);
        }
    }
    return ok;
}

/* Scores every block for every query, with a kernel that then does its own step. Groups go together
 * while their tasks are all long or all short. */
static bool score_all(const struct exec *exec, struct kernel_call call)
{
    const struct batch *batch = &exec->slot->batch;
    const struct query_group *group = batch->groups, *end = group + batch->used.groups;
    uint64_t longest_short = (uint64_t)exec_slice(exec) / exec_units(exec);
    bool ok = true;
    while (ok && group < end) {
        struct match_args args = {.first_query = group->first_query};
        bool is_long = group->max_key > longest_short;
        double each = POSTING_BLOCK;
        for (; group < end && (group->max_key > longest_short) == is_long; group++)
            each = fmax(each, (double)group->max_key);
        args.query_count =
            (group < end ? group->first_query : batch->used.queries) - args.first_query;
        ok = is_long ? run_long_tasks(exec, call, args, each)
                     : run_short_tasks(exec, call, args, each);
    }
    return ok;
}

/* ---- Selecting ---- */

/* The highest score tells how many passes it takes, so the host never waits for one. */
static bool find_thresholds(const struct exec *exec)
{
    uint32_t highest = 0;
    for (uint32_t i = 0; i < exec->queries; i++)
        highest = MAX(highest, SCORE_OF((uint32_t)exec->slot->batch.key_ranges[i].first_key));
    unsigned passes =
        highest < 2 ? 0 : howmany(32 - (unsigned)__builtin_clz(highest - 1), RADIX_BITS);

    cl_mem selections = exec_buffer(exec, BUF_SELECTIONS);
    bool ok = exec_clear(exec, BUF_RADIX_COUNTS, exec->queries * sizeof(cl_uint) * RADIX_BINS) &&
              exec_launch(exec, exec->queries,
                          CALL(match_init, .key_ranges = exec_buffer(exec, BUF_KEY_RANGES),
                               .query_count = exec->queries, .selections = selections));
    for (unsigned pass = 0; ok && pass < passes; pass++)
        ok = score_all(exec, CALL(match_histogram, .selections = selections,
                                  .radix_counts = exec_buffer(exec, BUF_RADIX_COUNTS))) &&
             select_narrow(exec);
    return ok;
}

/* The blocks' counts go where the radix counts were. */
static bool list_rows(const struct exec *exec)
{
    cl_mem counts = exec_buffer(exec, BUF_RADIX_COUNTS);
    cl_uint count = 2 * exec->queries * exec->resident->corpus.blocks + 1;
    return exec_clear(exec, BUF_RADIX_COUNTS, count * sizeof(cl_uint)) &&
           score_all(exec, CALL(match_count, .block_counts = counts)) &&
           exec_launch(exec, 1, CALL(prefix_sum, .values = counts, .count = count)) &&
           score_all(exec,
                     CALL(match_list, .all_places = counts, .output = exec_buffer(exec, BUF_OUTPUT),
                          .result_count = exec->slot->batch.used.results,
                          .filled = exec_buffer(exec, BUF_FILLED)));
}

static bool run(struct exec *exec)
{
    return find_thresholds(exec) && list_rows(exec) && select_sort(exec) && exec_download(exec);
}

/* ---- The test: one batch has queries for every k, and a plain scan scores every row ---- */

/* The most keywords that a row has in one column, if it may have several. */
#define SEVERAL 3

struct match_test {
    const struct test_case *test;
    struct fixture *fixture;
    uint32_t items;  /* of each query but the blank ones */
    int64_t *cells;  /* [row][column][SEVERAL] */
    uint8_t *fills;  /* [row][column]: how many of those are keywords */
    uint64_t *ranks; /* [row]: its key over its id */
};

static int64_t draw_value(struct match_test *self)
{
    static const int64_t ends[] = {INT64_MIN, INT64_MIN + 1, -1, 0, INT64_MAX - 1, INT64_MAX};
    uint64_t values = self->test->values, pick = random_below(&self->fixture->random, 20);
    if (values > 0)
        return (int64_t)(random_below(&self->fixture->random, values) - values / 2);
    return pick < sizeof ends / sizeof *ends ? ends[pick]
                                             : (int64_t)random_next(&self->fixture->random);
}

static bool draw_row(struct match_test *self, struct records *records, size_t row,
                     struct error *error)
{
    int64_t values[MAX_DIMENSIONS * SEVERAL];
    uint32_t columns[MAX_DIMENSIONS * SEVERAL], count = 0;
    for (uint32_t column = self->test->dimensions; column-- > 0;) {
        size_t cell = row * self->test->dimensions + column;
        self->fills[cell] = self->test->multivalued
                                ? (uint8_t)random_below(&self->fixture->random, SEVERAL + 1)
                                : 1;
        for (size_t i = 0; i < self->fills[cell]; i++) {
            values[count] = self->cells[cell * SEVERAL + i] = draw_value(self);
            columns[count++] = column;
        }
    }
    return records_add_integers(records, values, columns, count, error);
}

static bool draw_corpus(struct match_test *self, struct error *error)
{
    struct records records = {
        .type = {.content = CORPUS_OF_INTEGERS, .columns = self->test->dimensions}};
    bool ok = true;
    for (size_t row = 0; ok && row < self->test->rows; row++)
        ok = draw_row(self, &records, row, error);
    self->fixture->data.kind = &inverted_kind;
    self->fixture->data.corpus = ok ? corpus_build(&records, 2, NULL, error) : NULL;
    records_clear(&records);
    return self->fixture->data.corpus != NULL;
}

/* Each item is around a value of one row, which thus scores them all. Some are that value alone. */
static void draw_items(struct match_test *self, struct match_item *items)
{
    const struct test_case *test = self->test;
    size_t row = random_below(&self->fixture->random, MAX(test->rows, 1));
    uint32_t column = 0, left = test->highest;
    for (uint32_t i = 0; i < self->items; i++) {
        const uint8_t *fills = self->fills + row * test->dimensions;
        uint32_t tries = test->dimensions;
        do
            column = (column + 1) % test->dimensions;
        while (fills[column] == 0 && --tries > 0);
        int64_t own = self->cells[(row * test->dimensions + column) * SEVERAL];
        int64_t other = random_below(&self->fixture->random, 3) == 0 ? draw_value(self) : own;

        uint64_t later = self->items - i - 1;
        uint64_t least = left - MIN(left - 1, later * MAX_WEIGHT);
        uint64_t most = MIN(MIN(left - later, MAX_WEIGHT), 2 * (uint64_t)left / (later + 1));
        uint32_t weight =
            (uint32_t)(least + random_below(&self->fixture->random, most - least + 1));
        items[i] = (struct match_item){MIN(own, other), MAX(own, other), column, weight};
        left -= weight;
    }
}

/* The last query has no items, and must not find what others left in the counters. */
static void add_queries(struct match_test *self, uint32_t k)
{
    struct batch *batch = self->fixture->batch;
    for (uint32_t i = 0; i <= self->test->queries; i++) {
        bool is_blank = i == self->test->queries;
        struct key_range *range = &batch->key_ranges[batch->used.queries];
        /* In a case with slices, every third query claims to read more than one. */
        const struct query_group group = {
            .max_key = i % 3 == 0 ? 2 * (uint64_t)self->test->slice : 0, .k = k};
        struct match_item *items =
            batch_add(batch, is_blank ? 0 : self->items * sizeof *items, 1, k, group);
        key_range_set_match(range, is_blank ? 0 : self->test->highest,
                            (uint32_t)(batch->used.query_bytes / sizeof *items),
                            batch->used.results - k, k);
        if (!is_blank)
            draw_items(self, items);
    }
}

static uint32_t score_of(const struct match_test *self, const struct match_item *items, size_t row)
{
    uint32_t score = 0;
    for (const struct match_item *item = items; item < items + self->items; item++) {
        size_t cell = row * self->test->dimensions + item->column;
        const int64_t *values = self->cells + cell * SEVERAL;
        bool any = false;
        for (size_t i = 0; i < self->fills[cell]; i++)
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
static size_t scan(struct match_test *self, const struct match_item *items)
{
    size_t count = 0;
    for (size_t row = 0; row < self->test->rows; row++) {
        uint32_t score = score_of(self, items, row);
        if (score > 0)
            self->ranks[count++] = (uint64_t)SCORE_OF(score) << 32 | row;
    }
    qsort(self->ranks, count, sizeof *self->ranks, compare);
    return count;
}

/* A query's counters are no wider than they must be, and its blocks were scored apart. */
static bool check_trace(const struct match_test *self, uint32_t query, struct error *error)
{
    struct trace trace = fixture_trace(self->fixture, query);
    uint32_t highest = self->test->highest;
    uint32_t bits = highest <= UINT8_MAX ? 8 : highest <= UINT16_MAX ? 16 : 32;
    return self->test->rows == 0 ||
           (trace.k_class == bits && trace.passes >= self->fixture->data.corpus->shape.blocks) ||
           FAIL(error, ERROR_WRONG_ANSWER, "query %u was scored %u times, in counters of %u bits",
                query, trace.passes, trace.k_class);
}

static bool check_query(struct match_test *self, uint32_t query, struct error *error)
{
    const struct batch *batch = self->fixture->batch;
    const struct key_range *range = &batch->key_ranges[query];
    uint32_t first_item = query > 0 ? range[-1].end_item : 0;
    bool is_blank = first_item == range->end_item;
    size_t count =
        is_blank ? 0 : scan(self, (const struct match_item *)batch->queries + first_item);
    for (uint32_t rank = 0; rank < range->results; rank++) {
        uint32_t id = batch->ids[range->first_result + rank];
        uint32_t key = batch->counts[range->first_result + rank];
        uint64_t due = rank < count ? self->ranks[rank] : UINT64_MAX;
        if (id != (uint32_t)due || (id != NO_ID && key != due >> 32))
            return FAIL(
                error, ERROR_WRONG_ANSWER,
                "query %u, rank %u of %u, is row %u with %u, but a scan finds row %u with %u",
                query, rank, range->results, id, SCORE_OF(key), (uint32_t)due,
                SCORE_OF((uint32_t)(due >> 32)));
    }
    return is_blank || check_trace(self, query, error);
}

static bool make_batch(struct match_test *self, struct error *error)
{
    struct batch_size size = {0};
    for (const uint32_t *k = self->test->ks; *k > 0; k++) {
        size.queries += self->test->queries + 1;
        size.results += (self->test->queries + 1) * MAX(*k, MAX_KNN_K);
    }
    size.groups = size.queries;
    size.query_bytes = (size_t)size.queries * self->items * sizeof(struct match_item);
    return fixture_make_batch(self->fixture, &match_op, size, error);
}

static bool search_and_check(struct match_test *self, struct error *error)
{
    struct fixture *fixture = self->fixture;
    if (!draw_corpus(self, error) || !fixture_upload(fixture, &match_op, error) ||
        !make_batch(self, error))
        return false;
    for (const uint32_t *k = self->test->ks; *k > 0; k++)
        add_queries(self, *k);
    bool ok = fixture_search(fixture, error);
    for (uint32_t query = 0; ok && query < fixture->batch->used.queries; query++)
        ok = check_query(self, query, error);
    return ok;
}

static bool test_against_scan(struct fixture *fixture, struct error *error)
{
    const struct test_case *test = fixture->test;
    size_t rows = MAX(test->rows, 1), cells = rows * test->dimensions;
    struct match_test self = {
        .fixture = fixture,
        .test = test,
        .items = MAX(MIN(test->dimensions, test->highest), (test->highest - 1) / MAX_WEIGHT + 1),
        .cells = calloc(cells * SEVERAL, sizeof *self.cells),
        .fills = calloc(cells, sizeof *self.fills),
        .ranks = calloc(rows, sizeof *self.ranks),
    };
    bool ok = self.cells != NULL && self.fills != NULL && self.ranks != NULL
                  ? search_and_check(&self, error)
                  : error_no_memory(error);
    free(self.ranks);
    free(self.fills);
    free(self.cells);
    if (!ok)
        error_wrap(error, "%sscores up to %u", test->multivalued ? "multivalued, " : "",
                   test->highest);
    return ok;
}

/* At each width of counter, in two blocks, with rows for both sorts. */
static bool trial(struct device *device, const struct variant *variant, bool is_warm_up,
                  struct error *error)
{
    static const uint32_t ks[] = {10, 600, 0}, highest[] = {17, 256, 65536};
    struct test_case test = {
        .backend = variant->backend,
        .ops = OP_BIT(OP_MATCH),
        .dimensions = 4,
        .queries = 3,
        .ks = ks,
        .values = 12,
        .slice = 16 * POSTING_BLOCK,
    };
    bool ok = true;
    for (size_t i = 0; ok && i < (is_warm_up ? 1 : sizeof highest / sizeof *highest); i++) {
        test.rows = is_warm_up ? 2003 : POSTING_BLOCK + 1009;
        test.seed = TRIAL_SEED + i;
        test.highest = highest[i];
        test.multivalued = i == 1;
        ok = test_case_run(device, &test, error);
    }
    return ok;
}

const struct op match_op = {
    .id = OP_MATCH,
    .name = "matches",
    .inputs = IN_KEY_RANGES,
    .output = OUT_NEIGHBOURS,
    .reads = READS_UNKNOWN,
    .max_queries = max_queries,
    .parallelism = parallelism,
    .scratch = {{.besides = PRESCORED_SIZE}},
    .compile = compile_kernels,
    .run = run,
    .test = test_against_scan,
    .trial = trial,
};
