#include "daemon/engine/selftest/chunked_fixture.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/engine/search.h"

struct circuit {
    struct device *device;
    const struct test_case *test;
    _Atomic uint64_t copied;
    struct uploader *uploaders[UPLOADERS];
    struct device_share shares[MAX_DEVICES];
};

struct circuit *circuit_create(struct device *device, const struct test_case *test,
                               const struct tree *tree, const struct strategy *strategy,
                               struct error *error)
{
    struct circuit *circuit = malloc(sizeof *circuit);
    if (circuit == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *circuit = (struct circuit){.device = device, .test = test};
    bool ok = true;
    for (unsigned i = 0; ok && i < UPLOADERS; i++) {
        circuit->uploaders[i] = uploader_create(device, &circuit->copied, error);
        ok = circuit->uploaders[i] != NULL;
    }
    uint32_t chunks = chunk_count(&tree->shape, test->chunk_leaves);
    for (uint32_t i = 0; ok && i < test->shares; i++) {
        circuit->shares[i] = (struct device_share){
            .strategy = strategy,
            .cache = chunk_cache_create(device, circuit->uploaders, strategy, tree,
                                        test->chunk_leaves, test->cache_entries, error),
            .first_chunk = chunks * i / test->shares,
            .end_chunk = chunks * (i + 1) / test->shares,
        };
        ok = circuit->shares[i].cache != NULL;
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
    for (uint32_t i = 0; i < circuit->test->shares; i++) {
        slot_destroy(circuit->shares[i].slot);
        chunk_cache_destroy(circuit->shares[i].cache);
    }
    for (unsigned i = 0; i < UPLOADERS; i++)
        uploader_destroy(circuit->uploaders[i]);
    free(circuit);
}

bool circuit_make_room(struct circuit *circuit, const struct slot_plan *plan, struct error *error)
{
    bool ok = true;
    for (uint32_t i = 1; ok && i < circuit->test->shares; i++) {
        circuit->shares[i].slot = slot_create(circuit->device, plan, error);
        ok = circuit->shares[i].slot != NULL;
    }
    return ok;
}

bool circuit_equip(struct circuit *circuit, const struct op *op, struct error *error)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < circuit->test->shares; i++) {
        struct device_tree *map = chunk_cache_top_tree(circuit->shares[i].cache);
        ok = kit_get(&map->kits[op->id], op, circuit->device, &map->shape,
                     circuit->shares[i].strategy, error);
    }
    return ok;
}

bool circuit_search(struct circuit *circuit, struct slot *slot, struct batch_run *run,
                    struct error *error)
{
    struct chunk_scan journey = {0};
    memcpy(journey.shares, circuit->shares, sizeof journey.shares);
    journey.shares[0].slot = slot;
    return search_chunks(&journey, run, error);
}
