#include "daemon/core/scheduler/estimates.h"

#include <sys/param.h>

#include "base/clock.h"
#include <xxhash.h>

/* A device that was slow gets another chance, but such trials take one part in this many of the
 * time at most. */
#define MEMORY_PER_TRIAL 50
#define SHORTEST_MEMORY SECOND

void device_costs_record(struct device_costs *costs, unsigned device, uint32_t kind, double cost,
                         uint64_t elapsed, uint64_t now)
{
    struct device_cost *entry = &costs->entries[device][kind % COST_ENTRIES];
    /* One hiccup should not bench a device, so a rise is believed by degrees. */
    if (entry->kind == kind && entry->expiry > now)
        cost = MIN(cost, 2.0 * entry->cost);
    *entry = (struct device_cost){kind, (float)cost,
                                  now + MAX(MEMORY_PER_TRIAL * elapsed, SHORTEST_MEMORY)};
}

static const struct device_cost *find(const struct device_costs *costs, unsigned device,
                                      uint32_t kind)
{
    const struct device_cost *entry = &costs->entries[device][kind % COST_ENTRIES];
    return entry->kind == kind && entry->cost > 0 ? entry : NULL;
}

/* How many times longer the first takes than the second: as measured, or else by their ratings. */
static double slowness(const struct engine *engine, const struct device_costs *costs, uint32_t kind,
                       unsigned first, unsigned second, uint64_t now)
{
    const struct device_cost *a = find(costs, first, kind), *b = find(costs, second, kind);
    if (a != NULL && b != NULL && (a->cost > b->cost ? a : b)->expiry > now)
        return (double)a->cost / b->cost;
    return engine->devices[second].scan_rate / engine->devices[first].scan_rate;
}

unsigned choose_device(const struct engine *engine, const struct device_costs *costs, uint32_t kind,
                       device_set candidates, const unsigned loads[MAX_DEVICES], uint64_t now)
{
    unsigned best = (unsigned)__builtin_ctz(candidates);
    EACH_DEVICE (device, candidates & ~device_bit(best)) {
        if (slowness(engine, costs, kind, device, best, now) * (loads[device] + 1) <
            loads[best] + 1)
            best = device;
    }
    return best;
}

/* An ask's two paces never share an entry. */
uint32_t workload_key(const struct op *op, const struct query_group *ask, bool brief)
{
    return XXH32(&ask->max_key, sizeof ask->max_key, ask->k * OP_COUNT + op->id) * 2 + brief;
}

uint32_t batch_size_get(struct batch_sizes *batch_sizes, uint32_t kind)
{
    uint64_t entry = batch_sizes->entries[kind % BATCH_SIZE_ENTRIES];
    return entry >> 32 == kind ? (uint32_t)entry : 0;
}

void batch_size_set(struct batch_sizes *batch_sizes, uint32_t kind, uint32_t queries)
{
    batch_sizes->entries[kind % BATCH_SIZE_ENTRIES] = (uint64_t)kind << 32 | queries;
}
