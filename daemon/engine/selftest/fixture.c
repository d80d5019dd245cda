#include "daemon/engine/selftest/fixture.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/resources.h"
#include "daemon/index/scan.h"

#define USUAL_PAIRS 65536
#define RUBBISH 0xdeadbeef

bool fixture_init(struct fixture *fixture, struct device *device, const struct test_case *test,
                  struct error *error)
{
    *fixture = (struct fixture){.test = test, .device = device, .random = test->seed};
    fixture->strategy = (struct strategy){
        .backend = test->backend,
        .flushing =
            test->toured || test->charted || test->unflushed ? TRISTATE_NEVER : TRISTATE_ALWAYS,
        .halves = test->quantised ? TRISTATE_ALWAYS : TRISTATE_NEVER,
        .least_budget = test->budget,
        .slice = test->slice,
        .traced = true,
    };
    /* Most samples span a period or more of the first two. */
    for (size_t j = 0; j < test->dimensions; j++)
        fixture->periods[j] = (const double[]){1.7, 2, INFINITY}[j % 3];
    if (!space_init(&fixture->points.space, test->metric, test->type, test->dimensions,
                    test->periodic ? fixture->periods : NULL, error) ||
        !sample_append(&fixture->points, test->sample, test->rows, true, &fixture->random, error))
        return false;
    fixture->queries.space = fixture->points.space;
    fixture->converter = key_converter_for(&fixture->points.space);
    fixture->tree = tree_build(&fixture->points, test->rotated, cores_available(), NULL, error);
    if (fixture->tree != NULL && test->chunk_leaves > 0)
        fixture->circuit = circuit_create(device, test, fixture->tree, &fixture->strategy, error);
    else if (fixture->tree != NULL)
        fixture->resident = resident_create(device, fixture->tree, &fixture->strategy, error);
    return fixture->resident != NULL || fixture->circuit != NULL;
}

void fixture_clear(struct fixture *fixture)
{
    slot_destroy(fixture->slot);
    circuit_destroy(fixture->circuit);
    resident_destroy(fixture->resident);
    tree_destroy(fixture->tree);
    points_clear(&fixture->queries);
    points_clear(&fixture->points);
}

bool fixture_make_room(struct fixture *fixture, struct batch_size size, struct error *error)
{
    if (size.query_bytes == 0)
        size.query_bytes = size.queries * points_row_size(&fixture->points);
    size.queries *= 2; /* for stage_poison() */
    const struct slot_plan plan = {
        .capacity = size,
        .leaves = fixture->tree->shape.leaves,
        .pairs = fixture->test->pairs > 0 ? fixture->test->pairs : USUAL_PAIRS,
        .traced = true,
        .chunked = fixture->circuit != NULL,
    };
    fixture->slot = slot_create(fixture->device, &plan, error);
    return fixture->slot != NULL &&
           (fixture->circuit == NULL || circuit_make_room(fixture->circuit, &plan, error));
}

bool fixture_draw_queries(struct fixture *fixture, struct error *error)
{
    const struct test_case *test = fixture->test;
    struct points *queries = &fixture->queries;
    points_clear(queries);
    /* Any may be skipped, and for some samples the first always is. */
    for (uint32_t rows = test->queries; queries->count < test->queries; rows++) {
        if (!sample_append(queries, test->sample, rows, false, &fixture->random, error))
            return false;
    }
    queries->count = test->queries;
    enum scalar type = queries->space.type;
    size_t dimensions = queries->space.dimensions, step = test->sideways ? dimensions : 1;
    for (size_t at = 0; at < queries->count * dimensions; at += step)
        scalar_set(type, queries->values, at,
                   scalar_get(type, queries->values, at) + test->displacement);
    return true;
}

uint32_t fixture_take_own_rows(struct fixture *fixture)
{
    uint32_t rows = fixture->test->rows, count = fixture->queries.count;
    if (rows < count)
        return NO_ID;
    uint32_t first = (uint32_t)random_below(&fixture->random, rows - count + 1);
    tree_read_rows(fixture->tree, first, count, fixture->queries.values);
    return first;
}

bool fixture_find_boundary(const struct fixture *fixture, const void *coordinates, uint32_t k,
                           double *radius, struct error *error)
{
    double *keys = malloc(k * (sizeof(double) + sizeof(uint32_t)));
    if (keys == NULL)
        return error_no_memory(error);
    const struct scan_query query = {coordinates, k, INFINITY, NO_ID};
    uint32_t count = scan_nearest(&fixture->points, &query, keys, (uint32_t *)(keys + k));
    *radius = count == 0 ? 1
                         : scan_distance(&fixture->points,
                                         scalar_get(fixture->converter.type, keys, count - 1));
    free(keys);
    return true;
}

bool fixture_equip(struct fixture *fixture, const struct op *op, struct error *error)
{
    return fixture->circuit != NULL ? circuit_equip(fixture->circuit, op, error)
                                    : kit_get(&fixture->resident->kits[op->id], op, fixture->device,
                                              &fixture->tree->shape, &fixture->strategy, error);
}

bool fixture_poison(struct slot *slot, struct error *error)
{
    size_t queries = slot->batch.capacity.queries;
    return slot_poison(slot, error) &&
           slot_fill(slot, BUF_KEY_RANGES, RUBBISH, queries * sizeof(struct key_range), error) &&
           slot_fill(slot, BUF_FILLED, RUBBISH / 2, queries * sizeof(cl_uint), error);
}

bool fixture_search(struct fixture *fixture, struct error *error)
{
    struct batch_run run = {0};
    return fixture_poison(fixture->slot, error) &&
           (fixture->circuit != NULL ? circuit_search(fixture->circuit, fixture->slot, &run, error)
                                     : search_batch(fixture->slot, fixture->resident,
                                                    &fixture->strategy, &run, error)) &&
           check_run(fixture->test, &run, error);
}

bool check_run(const struct test_case *test, const struct batch_run *run, struct error *error)
{
    if (test->slice > 0 && !test->may_fit_slice && run->slices == 0)
        return FAIL(error, ERROR_WRONG_ANSWER, "it took only one time slice");
    return test->visit_limit == 0 || run->chunk_steps <= test->visit_limit ||
           FAIL(error, ERROR_WRONG_ANSWER, "it made %u visits to chunks", run->chunk_steps);
}
