#include "daemon/engine/selftest/convert_test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "daemon/engine/ops/convert.h"

/* A group of its own comes first, so that nothing under test starts at 0. */
#define LEADING 3U

struct convert_test {
    struct fixture *fixture;
    const struct space *space;
    struct exec exec;
    struct conversion conversion;
    char *given, *expected; /* each is large enough for any rows or reply */
};

static size_t batch_points_size(const struct convert_test *self, size_t queries)
{
    return queries * points_row_size(&self->fixture->points);
}

static void start_batch(struct convert_test *self, struct conversion conversion)
{
    struct batch *batch = self->fixture->batch;
    batch_clear(batch, &knn_op);
    batch_add(batch, batch_points_size(self, LEADING), LEADING, LEADING, (struct query_group){0});
    batch_add(batch, batch_points_size(self, conversion.queries), conversion.queries,
              conversion.queries * conversion.k, (struct query_group){0});
    conversion.first_query = conversion.first_result = LEADING;
    self->conversion = conversion;
    batch_convert(batch, &self->conversion);
}

static bool run_conversion(struct convert_test *self)
{
    struct slot *slot = self->exec.slot;
    return convert_queries(&self->exec) &&
           slot_fetch(slot, BUF_INPUT, slot->batch.used.query_bytes, self->exec.error) &&
           convert_results(&self->exec);
}

/* ---- Queries ---- */

/* Numbers of every size up to `most`, among them whole ones and those that only just exist. */
static double draw_number(uint64_t *random, double most)
{
    double value = 2 * random_unit(random) - 1;
    switch (random_below(random, 4)) {
    case 0:
        return ldexp(value * most, -(int)random_below(random, 200));
    case 1:
        return fmin(fmax(15 * rint(value * 50), -most), most);
    default:
        return value * fmin(most, 400);
    }
}

/* The first query whose point is not the expected one, or else the number of them. */
static uint32_t first_wrong_query(const struct convert_test *self, uint32_t count)
{
    const char *queries = (char *)self->fixture->batch->queries + batch_points_size(self, LEADING);
    size_t size = batch_points_size(self, 1);
    uint32_t row = 0;
    while (row < count && memcmp(queries + row * size, self->expected + row * size, size) == 0)
        row++;
    return row;
}

/* The rows end with one that is invalid in the way that `flaw` chooses, and a few after it. */
static bool test_given_rows(struct convert_test *self, enum scalar type, unsigned flaw)
{
    const struct space *space = self->space;
    uint32_t count = self->fixture->test->queries, columns = space_columns(space);
    for (size_t at = 0; at < (size_t)count * columns; at++) {
        bool is_latitude = space->metric == METRIC_SPHERE && at % 2 == 1;
        double value = draw_number(&self->fixture->random, is_latitude ? 90 : 9e16);
        bool could_be_zero_vector = space->metric == METRIC_COSINE && at % columns == 0;
        scalar_set(type, self->given, at, could_be_zero_vector && (float)value == 0 ? 1 : value);
    }
    const double flaws[] = {NAN, -INFINITY, 1.1 * scalar_largest(space->type), 0, 90.001};
    for (size_t j = flaws[flaw] == 0 ? 0 : columns - 1; j < columns; j++)
        scalar_set(type, self->given, (size_t)(count - 1 - flaw) * columns + j, flaws[flaw]);
    uint32_t valid = (uint32_t)space_store(space, (struct input_rows){type, self->given, count, 0},
                                           self->expected, NULL);

    start_batch(self, (struct conversion){
                          .queries = count,
                          .source = ROWS_GIVEN,
                          .rows = self->given,
                          .rows_size = scalar_size(type) * count * columns,
                          .row_format = {space->metric, type, space_given_type(space)},
                      });
    if (!run_conversion(self))
        return false;
    uint32_t first_invalid = self->conversion.outcome.first_invalid;
    if (first_invalid != (valid < count ? valid : NO_ID))
        return FAIL(self->exec.error, ERROR_WRONG_ANSWER, "row %u is the first invalid one, not %u",
                    valid, first_invalid);
    uint32_t wrong = first_wrong_query(self, valid);
    return wrong == valid || FAIL(self->exec.error, ERROR_WRONG_ANSWER,
                                  "row %u of %s became the wrong point", wrong, scalar_name(type));
}

static bool test_own_rows(struct convert_test *self)
{
    const struct tree *tree = self->fixture->data.tree;
    uint32_t count = MIN(self->fixture->test->queries, tree->rows), first = tree->rows - count;
    for (uint32_t row = first; row < tree->rows; row++)
        tree_read_rows(tree, tree_has_row(tree, row) ? row : *(uint32_t *)tree->parts[TREE_IDS], 1,
                       self->expected + batch_points_size(self, row - first));
    start_batch(self,
                (struct conversion){.queries = count, .source = ROWS_OWN, .first_row = first});
    if (!run_conversion(self))
        return false;
    uint32_t wrong = first_wrong_query(self, count);
    return wrong == count ||
           FAIL(self->exec.error, ERROR_WRONG_ANSWER, "own row %u is wrong", first + wrong);
}

/* ---- Replies ---- */

static void expect_key(struct convert_test *self, size_t at, double key)
{
    const uint32_t *starts = self->conversion.reply_format.starts;
    const struct key_converter *converter = &self->fixture->converter;
    char *keys = self->expected + starts[REPLY_KEYS],
         *distances = self->expected + starts[REPLY_DISTANCES];
    size_t offset = at * scalar_size(converter->type);
    scalar_set(converter->type, keys, at, key);
    keys_to_distances(converter, distances + offset, keys + offset, 1);
}

/* Makes up the results of a self-join, with rows of any length, and the reply that they should
 * give. Returns how many neighbours that has. */
static uint32_t draw_results(struct convert_test *self)
{
    const struct dataset *data = &self->fixture->data;
    const struct conversion *conversion = &self->conversion;
    const uint32_t *starts = conversion->reply_format.starts, k = conversion->k;
    const struct batch *batch = self->fixture->batch;
    enum scalar type = self->space->type;
    uint64_t *random = &self->fixture->random;
    uint32_t *ids = (uint32_t *)((char *)batch->keys + batch->used.results * scalar_size(type));
    uint32_t total = 0;
    for (uint32_t row = 0, result = LEADING; row < conversion->queries; row++) {
        uint32_t found = random_below(random, 2) == 0 ? k : (uint32_t)random_below(random, k);
        uint32_t count = tree_has_row(data->tree, row) ? found : 0;
        for (uint32_t rank = 0; rank < k; rank++, result++) {
            ids[result] = rank < found ? (uint32_t)random_below(random, data->tree->rows) : NO_ID;
            double number = draw_number(random, 4.0001);
            double key =
                scalar_round(type, self->space->metric == METRIC_DOT ? number : fabs(number)) + 0;
            uint64_t bits = key_bits(&self->fixture->converter, key);
            memcpy((char *)batch->keys + result * scalar_size(type), &bits, scalar_size(type));
            if (starts[REPLY_COUNTS] == NO_ARRAY) {
                expect_key(self, row, count == k ? key : INFINITY);
            } else if (rank < count) {
                ((uint32_t *)(self->expected + starts[REPLY_IDS]))[total] = ids[result];
                ((int64_t *)(self->expected + starts[REPLY_LABELS]))[total] =
                    data->labels[ids[result]];
                expect_key(self, total++, key);
            }
        }
        if (starts[REPLY_COUNTS] != NO_ARRAY)
            ((uint32_t *)(self->expected + starts[REPLY_COUNTS]))[row] = count;
    }
    return total;
}

/* Every byte must be the expected one, so none is left over from earlier work. */
static bool test_reply(struct convert_test *self, uint32_t k, bool is_kth)
{
    const struct key_converter *converter = &self->fixture->converter;
    uint32_t count = MIN(self->fixture->test->queries, self->fixture->data.tree->rows);
    size_t ids = is_kth ? 0 : (size_t)count * k,
           reals = MAX(ids, count) * scalar_size(converter->type);
    const size_t sizes[REPLY_ARRAYS] = {is_kth ? 0 : count * sizeof(uint32_t),
                                        ids * sizeof(uint32_t), ids * sizeof(int64_t), reals,
                                        reals};
    struct conversion conversion = {
        .queries = count, .k = k, .source = ROWS_OWN, .reply = self->given};
    conversion_place_reply(&conversion, converter, sizes);
    start_batch(self, conversion);
    memset(self->expected, 0, conversion.reply_size);
    uint32_t total = draw_results(self);

    struct slot *slot = self->exec.slot;
    struct error *error = self->exec.error;
    if (!slot_fill(slot, BUF_STAGING, NO_ID, conversion.reply_size, error) ||
        !slot_send(slot, BUF_OUTPUT, slot_output_size(slot, converter->type), error) ||
        !run_conversion(self))
        return false;
    if (!is_kth && self->conversion.outcome.neighbours != total)
        return FAIL(error, ERROR_WRONG_ANSWER, "a reply of %u neighbours has %u", total,
                    self->conversion.outcome.neighbours);
    return memcmp(self->given, self->expected, conversion.reply_size) == 0 ||
           FAIL(error, ERROR_WRONG_ANSWER, "a reply for k = %u is wrong", k);
}

/* ---- The test ---- */

static bool add_labels(struct dataset *data, uint64_t *random, struct error *error)
{
    data->is_labelled = true;
    data->labels = malloc(data->tree->rows * sizeof *data->labels);
    for (uint32_t row = 0; data->labels != NULL && row < data->tree->rows; row++)
        data->labels[row] = (int64_t)random_next(random);
    return data->labels != NULL || error_no_memory(error);
}

bool convert_test_run(struct fixture *fixture, struct error *error)
{
    const struct test_case *test = fixture->test;
    uint32_t largest_k = 0;
    for (const uint32_t *k = test->ks; *k > 0; k++)
        largest_k = MAX(largest_k, *k);
    const struct batch_size size = {2, LEADING + test->queries, LEADING + test->queries * largest_k,
                                    0};
    if (!fixture_build_tree(fixture, error) ||
        !add_labels(&fixture->data, &fixture->random, error) ||
        !fixture_upload(fixture, &convert_op, error) ||
        !fixture_make_batch(fixture, &knn_op, size, error))
        return false;

    const struct resident *resident = fixture->residents[0];
    struct convert_test self = {
        .fixture = fixture,
        .space = &fixture->points.space,
        .exec = {fixture->slots[0], .error = error, .resident = resident, .tree = resident->tree},
        .given = malloc(MAX_REPLY_SIZE),
        .expected = malloc(MAX_REPLY_SIZE),
    };
    fixture->converter.half_turn *= 3600;
    bool ok = (self.given != NULL && self.expected != NULL) || error_no_memory(error);
    for (unsigned nth = 0; ok && nth < 10; nth++)
        ok = test_given_rows(&self, nth % 2 == 0 ? SCALAR_F32 : SCALAR_F64, nth / 2);
    ok = ok && test_own_rows(&self);
    for (const uint32_t *k = test->ks; ok && *k > 0; k++)
        ok = test_reply(&self, *k, false) && test_reply(&self, *k, true);
    clFinish(fixture->slots[0]->queue); /* after a failure, it may still use the arrays */
    free(self.given);
    free(self.expected);
    return ok;
}
