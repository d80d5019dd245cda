#include "daemon/engine/selftest/fixture.h"

#include <math.h>
#include <stdlib.h>

#include "base/cores.h"
#include "base/random.h"
#include "daemon/index/scan.h"

#define USUAL_PAIRS 65536
#define RUBBISH 0xdeadbeef

bool stage_init(struct stage *stage, struct device *device, const struct test_case *trial,
                struct error *error)
{
    *stage = (struct stage){.trial = trial, .device = device, .random = trial->seed};
    stage->path = (struct strategy){
        .walk = trial->walk,
        .flushing =
            trial->toured || trial->charted || trial->unflushed ? TRISTATE_NEVER : TRISTATE_ALWAYS,
        .halves = trial->halved ? TRISTATE_ALWAYS : TRISTATE_NEVER,
        .least_budget = trial->budget,
        .slice = trial->slice,
        .traced = true,
    };
    /* Most samples span a period or more of the first two. */
    for (size_t j = 0; j < trial->dimensions; j++)
        stage->periods[j] = (const double[]){1.7, 2, INFINITY}[j % 3];
    if (!space_init(&stage->points.space, trial->metric, trial->type, trial->dimensions,
                    trial->periodic ? stage->periods : NULL, error) ||
        !sample_append(&stage->points, trial->sample, trial->rows, true, &stage->random, error))
        return false;
    stage->queries.space = stage->points.space;
    stage->converter = key_converter_for(&stage->points.space);
    stage->tree = tree_build(&stage->points, trial->rotated, cores_available(), NULL, error);
    if (stage->tree != NULL && trial->chunk_leaves > 0)
        stage->circuit = circuit_create(device, trial, stage->tree, &stage->path, error);
    else if (stage->tree != NULL)
        stage->resident = resident_create(device, stage->tree, &stage->path, error);
    return stage->resident != NULL || stage->circuit != NULL;
}

void stage_clear(struct stage *stage)
{
    slot_destroy(stage->slot);
    circuit_destroy(stage->circuit);
    resident_destroy(stage->resident);
    tree_destroy(stage->tree);
    points_clear(&stage->queries);
    points_clear(&stage->points);
}

bool stage_make_room(struct stage *stage, struct batch_size size, struct error *error)
{
    if (size.query_bytes == 0)
        size.query_bytes = size.queries * points_row_size(&stage->points);
    size.queries *= 2; /* for stage_poison() */
    const struct slot_plan plan = {
        .capacity = size,
        .leaves = stage->tree->shape.leaves,
        .pairs = stage->trial->pairs > 0 ? stage->trial->pairs : USUAL_PAIRS,
        .traced = true,
        .journeys = stage->circuit != NULL,
    };
    stage->slot = slot_create(stage->device, &plan, error);
    return stage->slot != NULL &&
           (stage->circuit == NULL || circuit_make_room(stage->circuit, &plan, error));
}

bool stage_draw_queries(struct stage *stage, struct error *error)
{
    const struct test_case *trial = stage->trial;
    struct points *queries = &stage->queries;
    points_clear(queries);
    /* Any may be skipped, and for some samples the first always is. */
    for (uint32_t rows = trial->queries; queries->count < trial->queries; rows++) {
        if (!sample_append(queries, trial->sample, rows, false, &stage->random, error))
            return false;
    }
    queries->count = trial->queries;
    enum scalar type = queries->space.type;
    size_t dimensions = queries->space.dimensions, step = trial->sideways ? dimensions : 1;
    for (size_t at = 0; at < queries->count * dimensions; at += step)
        scalar_set(type, queries->values, at,
                   scalar_get(type, queries->values, at) + trial->displacement);
    return true;
}

uint32_t stage_take_own_rows(struct stage *stage)
{
    uint32_t rows = stage->trial->rows, count = stage->queries.count;
    if (rows < count)
        return NO_ID;
    uint32_t first = (uint32_t)random_below(&stage->random, rows - count + 1);
    tree_read_rows(stage->tree, first, count, stage->queries.values);
    return first;
}

bool stage_find_boundary(const struct stage *stage, const void *coordinates, uint32_t k,
                         double *radius, struct error *error)
{
    double *keys = malloc(k * (sizeof(double) + sizeof(uint32_t)));
    if (keys == NULL)
        return error_no_memory(error);
    const struct scan_query query = {coordinates, k, INFINITY, NO_ID};
    uint32_t count = scan_nearest(&stage->points, &query, keys, (uint32_t *)(keys + k));
    *radius = count == 0 ? 1
                         : scan_distance(&stage->points,
                                         scalar_get(stage->converter.type, keys, count - 1));
    free(keys);
    return true;
}

bool stage_equip(struct stage *stage, const struct op *op, struct error *error)
{
    return stage->circuit != NULL ? circuit_equip(stage->circuit, op, error)
                                  : kit_get(&stage->resident->kits[op->id], op, stage->device,
                                            &stage->tree->shape, &stage->path, error);
}

bool stage_poison(struct slot *slot, struct error *error)
{
    size_t queries = slot->batch.capacity.queries;
    return slot_poison(slot, error) &&
           slot_fill(slot, SCOPES, RUBBISH, queries * sizeof(struct key_range), error) &&
           slot_fill(slot, FILLED, RUBBISH / 2, queries * sizeof(cl_uint), error);
}

bool stage_search(struct stage *stage, struct error *error)
{
    struct batch_run run = {0};
    return stage_poison(stage->slot, error) &&
           (stage->circuit != NULL
                ? circuit_search(stage->circuit, stage->slot, &run, error)
                : search_batch(stage->slot, stage->resident, &stage->path, &run, error)) &&
           check_run(stage->trial, &run, error);
}

bool check_run(const struct test_case *trial, const struct batch_run *run, struct error *error)
{
    if (trial->slice > 0 && !trial->may_fit_slice && run->slices == 0)
        return FAIL(error, ERROR_WRONG_ANSWER, "it took only one time slice");
    return trial->visit_limit == 0 || run->chunk_steps <= trial->visit_limit ||
           FAIL(error, ERROR_WRONG_ANSWER, "it made %u visits to chunks", run->chunk_steps);
}
