#include "daemon/engine/shelf.h"

#include <stdlib.h>

#include "daemon/engine/ranking.h"

#define ADMITTING "taking in an index"

struct shelf {
    struct corpus_shape shape;
    cl_mem parts[CORPUS_PARTS];
    struct kit kit;
};

/* ---- Searching ---- */

/* For a kernel whose own arguments follow MATCH_ARGUMENTS. */
static bool launch(const struct shelf *shelf, const struct trip *trip, const struct tool *tool,
                   const struct argument *own)
{
    const cl_mem *arrays = trip->slot->device;
    cl_mem traces = trip->path->traced ? arrays[TRACES] : NULL;
    struct argument all[MAX_ARGUMENTS] = {
        ARGUMENT(shelf->parts[CORPUS_DIRECTORY]),
        ARGUMENT(shelf->parts[CORPUS_VALUES]),
        ARGUMENT(shelf->parts[CORPUS_STARTS]),
        ARGUMENT(shelf->parts[CORPUS_POSTINGS]),
        ARGUMENT(shelf->parts[CORPUS_PRIORS]),
        ARGUMENT(shelf->shape.genre.columns),
        ARGUMENT(shelf->shape.rows),
        ARGUMENT(shelf->shape.segments),
        ARGUMENT(arrays[INBOX]),
        ARGUMENT(arrays[SCOPES]),
        ARGUMENT(trip->queries),
        ARGUMENT(traces),
    };
    arguments_append(all, own);
    return trip_launch(trip, tool, (size_t)trip->queries * shelf->shape.segments, all);
}

/* The passes are known beforehand, so the host never waits for one. */
static bool find_thresholds(const struct shelf *shelf, const struct trip *trip)
{
    struct slot *slot = trip->slot;
    const cl_mem *arrays = slot->device;
    uint32_t highest = 0;
    for (uint32_t i = 0; i < trip->queries; i++)
        highest = MAX(highest, SCORE_OF((uint32_t)slot->batch.scopes[i].first_key));
    bool ok = slot_fill(slot, CENSUS, 0, (size_t)trip->queries * CENSUS_BINS * sizeof(cl_uint),
                        trip->error) &&
              trip_launch(trip, &shelf->kit.aim, trip->queries,
                          ARGUMENTS(ARGUMENT(arrays[SCOPES]), ARGUMENT(trip->queries),
                                    ARGUMENT(arrays[SIEVES])));
    for (unsigned pass = 0; ok && pass < match_censuses(highest); pass++)
        ok = launch(shelf, trip, &shelf->kit.census,
                    ARGUMENTS(ARGUMENT(arrays[SIEVES]), ARGUMENT(arrays[CENSUS]))) &&
             ranking_narrow(trip, &shelf->kit);
    return ok;
}

/* The shares go where the census was. */
static bool list(const struct shelf *shelf, const struct trip *trip)
{
    struct slot *slot = trip->slot;
    const cl_mem *arrays = slot->device;
    cl_uint shares = 2 * trip->queries * shelf->shape.segments + 1;
    return slot_fill(slot, CENSUS, 0, shares * sizeof(cl_uint), trip->error) &&
           launch(shelf, trip, &shelf->kit.count, ARGUMENTS(ARGUMENT(arrays[CENSUS]))) &&
           trip_launch(trip, &shelf->kit.scan, 1,
                       ARGUMENTS(ARGUMENT(arrays[CENSUS]), ARGUMENT(shares))) &&
           launch(shelf, trip, &shelf->kit.tour,
                  ARGUMENTS(ARGUMENT(arrays[CENSUS]), ARGUMENT(arrays[OUTBOX]),
                            ARGUMENT(slot->batch.used.results), ARGUMENT(arrays[FILLED]))) &&
           ranking_sort(trip, &shelf->kit);
}

bool shelf_search(const struct shelf *shelf, struct slot *slot, const struct path *path,
                  struct error *error)
{
    const struct trip trip = {
        .slot = slot, .path = path, .error = error, .queries = slot->batch.used.queries};
    bool ok = slot_upload(slot, error) && (!path->traced || slot_clear_traces(slot, error)) &&
              find_thresholds(shelf, &trip) && list(shelf, &trip) &&
              slot_download(slot, SCALAR_F32, error) && slot_wait(slot, error);
    if (!ok)
        clFinish(slot->queue); /* the steps that did start still use the batch and the index */
    return ok;
}

/* ---- Moving in ---- */

/* Drivers finish compiling a kernel at its first launch. This has a short row and a long one. */
static bool rehearse(struct shelf shelf, struct slot *slot, enum walk walk, struct error *error)
{
    const struct item item = {.weight = 2};
    struct batch *batch = &slot->batch;
    shelf.shape.segments = 1;
    batch_clear(batch, ERRAND_MATCH);
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t k = i == 0 ? 1 : 2 * MAX_WALK_K;
        batch->scopes[i] = scope_of_match(item.weight, i + 1, batch->used.results, k);
        *(struct item *)batch_add(batch, sizeof item, 1, k, (struct ask){.k = k}) = item;
    }
    return shelf_search(&shelf, slot, &(struct path){.walk = walk}, error);
}

static bool move_in(struct shelf *shelf, struct device *device, const struct corpus *corpus,
                    enum walk walk, struct error *error)
{
    const struct slot_plan plan = {
        .capacity = {2, 2, 1 + 2 * MAX_WALK_K, 2 * sizeof(struct item)}, .leaves = 1, .pairs = 1};
    struct slot *slot = slot_create(device, &plan, error);
    if (slot == NULL)
        return false;
    cl_int status = CL_SUCCESS;
    for (enum corpus_part part = 0; status == CL_SUCCESS && part < CORPUS_PARTS; part++) {
        if (shelf->shape.part_size[part] > 0)
            status =
                opencl_place(device->context, slot->queue, !device->info.gpu, corpus->parts[part],
                             shelf->shape.part_size[part], &shelf->parts[part]);
    }
    bool ok = opencl_ok(status, ADMITTING, error) && rehearse(*shelf, slot, walk, error);
    slot_destroy(slot);
    return ok;
}

struct shelf *shelf_create(struct device *device, const struct corpus *corpus,
                           const struct path *path, struct error *error)
{
    struct shelf *shelf = malloc(sizeof *shelf);
    if (shelf == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *shelf = (struct shelf){.shape = corpus->shape};
    if (kit_get_matching(&shelf->kit, device, path, error) &&
        move_in(shelf, device, corpus, path->walk, error))
        return shelf;
    shelf_destroy(shelf);
    return NULL;
}

void shelf_destroy(struct shelf *shelf)
{
    if (shelf == NULL)
        return;
    for (int part = 0; part < CORPUS_PARTS; part++)
        opencl_release(shelf->parts[part]);
    free(shelf);
}
