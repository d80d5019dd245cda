#include "daemon/engine/selftest/chunked_fixture.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/engine/search.h"

struct circuit {
    struct device *device;
    const struct test_case *trial;
    _Atomic uint64_t carried;
    struct porter *porters[PORTERS];
    struct stop stops[MAX_DEVICES];
};

struct circuit *circuit_create(struct device *device, const struct test_case *trial,
                               const struct tree *tree, const struct strategy *path,
                               struct error *error)
{
    struct circuit *circuit = malloc(sizeof *circuit);
    if (circuit == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *circuit = (struct circuit){.device = device, .trial = trial};
    bool ok = true;
    for (unsigned i = 0; ok && i < PORTERS; i++) {
        circuit->porters[i] = porter_create(device, &circuit->carried, error);
        ok = circuit->porters[i] != NULL;
    }
    uint32_t chunks = chunk_count(&tree->shape, trial->chunk_leaves);
    for (uint32_t i = 0; ok && i < trial->stops; i++) {
        circuit->stops[i] = (struct stop){
            .path = path,
            .depot = depot_create(device, circuit->porters, path, tree, trial->chunk_leaves,
                                  trial->cache_entries, error),
            .first_chunk = chunks * i / trial->stops,
            .end_chunk = chunks * (i + 1) / trial->stops,
        };
        ok = circuit->stops[i].depot != NULL;
    }
    if (ok)
        return circuit;
    circuit_destroy(circuit);
    return NULL;
}

void circuit_destroy(struct circuit *circuit)
{
    if (circuit == NULL)
        return;
    for (uint32_t i = 0; i < circuit->trial->stops; i++) {
        slot_destroy(circuit->stops[i].slot);
        depot_destroy(circuit->stops[i].depot);
    }
    for (unsigned i = 0; i < PORTERS; i++)
        porter_destroy(circuit->porters[i]);
    free(circuit);
}

bool circuit_make_room(struct circuit *circuit, const struct slot_plan *plan, struct error *error)
{
    bool ok = true;
    for (uint32_t i = 1; ok && i < circuit->trial->stops; i++) {
        circuit->stops[i].slot = slot_create(circuit->device, plan, error);
        ok = circuit->stops[i].slot != NULL;
    }
    return ok;
}

bool circuit_equip(struct circuit *circuit, const struct op *op, struct error *error)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < circuit->trial->stops; i++) {
        struct resident *map = depot_map(circuit->stops[i].depot);
        ok = kit_get(&map->kits[op->id], op, circuit->device, &map->shape, circuit->stops[i].path,
                     error);
    }
    return ok;
}

bool circuit_search(struct circuit *circuit, struct slot *slot, struct batch_run *run,
                    struct error *error)
{
    struct journey journey = {0};
    memcpy(journey.stops, circuit->stops, sizeof journey.stops);
    journey.stops[0].slot = slot;
    return search_chunks(&journey, run, error);
}
