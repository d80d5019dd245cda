#include "daemon/engine/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "daemon/engine/device_context.h"
#include "daemon/engine/device_list.h"
#include "daemon/engine/residency/device_corpus.h"
#include "daemon/engine/search.h"

/* A device with this much can spare the memory for a roomy annex. */
#define ROOMY_MEMORY (UINT64_C(20) << 30)

struct opencl_engine {
    struct engine engine;
    struct station *stations[FLEET_SIZE];
    bool roomy;
    char name[512];
};

struct holding {
    struct placement placement;
    struct resident *residents[FLEET_SIZE]; /* the whole tree, or else its depot's map */
    struct depot *depots[FLEET_SIZE];
    struct shelf *shelves[FLEET_SIZE]; /* a corpus has only these */
    _Atomic device_set equipped[ERRANDS];
};

static struct opencl_engine *self_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct opencl_engine, engine);
}

static uint64_t footprint(struct engine *engine, unsigned device, const struct tree_shape *shape)
{
    const struct station *station = self_of(engine)->stations[device];
    return resident_size(&station->device->info, shape, &station->path);
}

static bool prepare(struct engine *engine, unsigned device, const struct tree_shape *shape,
                    struct error *error)
{
    return station_prepare(self_of(engine)->stations[device], shape, error);
}

/* ---- Holdings ---- */

static bool hold_whole(struct holding *holding, struct station *station, unsigned device,
                       const struct tree *tree, struct error *error)
{
    if (station_prepare(station, &tree->shape, error))
        holding->residents[device] = resident_create(station->device, tree, &station->path, error);
    return holding->residents[device] != NULL;
}

static bool hold_chunks(struct holding *holding, struct station *station, unsigned device,
                        const struct tree *tree, struct error *error)
{
    const struct placement *placement = &holding->placement;
    const struct tree_shape chunk = chunk_shape(&tree->shape, placement->chunk_leaves, 0);
    if (!station_prepare(station, &chunk, error))
        return false;
    struct depot *depot = holding->depots[device] =
        depot_create(station->device, station->porters, &station->path, tree,
                     placement->chunk_leaves, placement->berths[device], error);
    if (depot == NULL)
        return false;
    holding->residents[device] = depot_map(depot);
    device_set servers = placement_servers(placement, placement->devices);
    return depot_stock(depot, placement_start(placement, servers, device),
                       placement_start(placement, servers, device + 1), error);
}

static bool hold_corpus(struct holding *holding, struct station *station, unsigned device,
                        const struct corpus *corpus, struct error *error)
{
    if (station_verify(station, ERRAND_MATCH, &(struct tree_shape){.type = MATCH_KEYS}, error))
        holding->shelves[device] = shelf_create(station->device, corpus, &station->path, error);
    return holding->shelves[device] != NULL;
}

static bool hold(struct opencl_engine *self, struct holding *holding, unsigned device,
                 const struct dataset *data, struct error *error)
{
    struct station *station = self->stations[device];
    if (data->corpus != NULL)
        return hold_corpus(holding, station, device, data->corpus, error);
    if (holding->placement.chunks == 0)
        return hold_whole(holding, station, device, data->tree, error);
    return station_open_annex(station, self->roomy, error) &&
           hold_chunks(holding, station, device, data->tree, error);
}

static void evict(struct holding *holding)
{
    EACH_DEVICE (device, holding->placement.devices) {
        shelf_destroy(holding->shelves[device]);
        if (holding->placement.chunks > 0)
            depot_destroy(holding->depots[device]);
        else
            resident_destroy(holding->residents[device]);
    }
    free(holding);
}

static struct holding *admit(struct engine *engine, const struct dataset *data,
                             const struct placement *placement, unsigned *culprit,
                             struct error *error)
{
    struct holding *holding = malloc(sizeof *holding);
    if (holding == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *holding = (struct holding){.placement = *placement};
    holding->equipped[first_errand(data)] = placement->devices;
    EACH_DEVICE (device, placement->devices) {
        if (!hold(self_of(engine), holding, device, data, error)) {
            *culprit = device;
            evict(holding);
            return NULL;
        }
    }
    return holding;
}

static device_set equipped(const struct holding *holding, enum errand errand)
{
    return holding->equipped[errand];
}

static bool equip(struct engine *engine, unsigned device, struct holding *holding,
                  enum errand errand, struct error *error)
{
    const struct station *station = self_of(engine)->stations[device];
    struct resident *resident = holding->residents[device];
    if ((holding->equipped[errand] & device_bit(device)) == 0 &&
        !(station_verify(station, errand, &resident->shape, error) &&
          kit_get(&resident->kits[errand], errand, station->device, &resident->shape,
                  &station->path, error)))
        return false;
    holding->equipped[errand] |= device_bit(device);
    return true;
}

/* ---- Batches ---- */

static struct batch *batch_for(struct engine *engine, unsigned device, unsigned slot,
                               const struct holding *holding)
{
    struct station *station = self_of(engine)->stations[device];
    return &(holding->placement.chunks > 0 ? station->annex : station->slots)[slot]->batch;
}

static bool run_journey(struct opencl_engine *self, struct run *run, struct error *error)
{
    const struct placement *placement = &run->holding->placement;
    struct journey journey = {0};
    EACH_DEVICE (device, run->servers) {
        journey.stops[device] = (struct stop){
            .slot = self->stations[device]->annex[run->slot],
            .path = &self->stations[device]->path,
            .depot = run->holding->depots[device],
            .first_chunk = placement_start(placement, run->servers, device),
            .end_chunk = placement_start(placement, run->servers, device + 1),
        };
    }
    return search_chunks(&journey, run, error);
}

static bool run_batch(struct engine *engine, struct run *run, struct error *error)
{
    run->at = run->device;
    if (run->holding->placement.chunks > 0)
        return run_journey(self_of(engine), run, error);
    struct station *station = self_of(engine)->stations[run->device];
    struct slot *slot = station->slots[run->slot];
    const struct shelf *shelf = run->holding->shelves[run->device];
    return shelf != NULL ? search_shelf(slot, shelf, &station->path, run, error)
                         : search_batch(slot, run->holding->residents[run->device], &station->path,
                                        run, error);
}

static bool probe(struct engine *engine, unsigned device, struct error *error)
{
    return probe_run(&self_of(engine)->stations[device]->probe, error);
}

/* ---- The engine ---- */

static void destroy(struct engine *engine)
{
    struct opencl_engine *self = self_of(engine);
    EACH_DEVICE (device, engine_devices(engine))
        station_destroy(self->stations[device]);
    free(self);
}

static bool add_station(struct opencl_engine *self, struct device *device, const struct path *path,
                        struct verifier *verifier, struct error *error)
{
    unsigned nth = self->engine.device_count;
    log_line("device %u: %s (%s), %s walk", nth, device->info.name, device->info.platform_name,
             walk_tuning(path->walk)->name);
    self->stations[nth] = station_create(device, path, verifier, &self->engine.devices[nth], error);
    if (self->stations[nth] == NULL)
        return false;
    self->engine.device_count++;
    self->roomy &= device->info.memory >= ROOMY_MEMORY;
    size_t length = strlen(self->name);
    snprintf(self->name + length, sizeof self->name - length, "%s%s", nth > 0 ? " + " : "",
             device->info.name);
    return true;
}

struct engine *engine_create(const struct roster *roster, struct verifier *verifier,
                             struct error *error)
{
    struct opencl_engine *self = malloc(sizeof *self);
    if (self == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *self = (struct opencl_engine){.roomy = true};
    self->engine = (struct engine){
        .name = self->name,
        .rotation = roster->paths->rotation,
        .footprint = footprint,
        .prepare = prepare,
        .admit = admit,
        .evict = evict,
        .equip = equip,
        .equipped = equipped,
        .batch_for = batch_for,
        .run = run_batch,
        .probe = probe,
        .destroy = destroy,
    };
    for (unsigned i = 0; i < roster->count; i++) {
        bool is_last_hope = i + 1 == roster->count && self->engine.device_count == 0;
        if (!add_station(self, roster->devices[i], &roster->paths[i], verifier, error) &&
            !is_last_hope)
            log_warning("leaving out %s: %s", roster->devices[i]->info.name, error->message);
    }
    self->roomy &= engine_has_gpu(&self->engine);
    if (self->engine.device_count > 0)
        return &self->engine;
    free(self);
    return NULL;
}
