#include "daemon/core/scheduler/estimates.h"

#include <sys/param.h>
#include <xxhash.h>

#include "base/clock.h"

/* A cost expires after this many times its batch's time. So a slow device gets another chance, but
 * such trials take only a small part of the time. */
#define EXPIRY_FACTOR 50
#define MIN_EXPIRY SECOND

/* A workload's short and long forms never share an entry. */
uint32_t workload_key(const struct op *op, const struct query_group *group, bool is_short)
{
    return XXH32(&group->max_key, sizeof group->max_key, group->k * OP_COUNT + op->id) * 2 +
           is_short;
}

uint32_t batch_size_get(struct batch_sizes *sizes, uint32_t workload)
{
    uint64_t entry = sizes->entries[workload % BATCH_SIZE_ENTRIES];
    return entry >> 32 == workload ? (uint32_t)entry : 0;
}

void batch_size_set(struct batch_sizes *sizes, uint32_t workload, uint32_t queries)
{
    sizes->entries[workload % BATCH_SIZE_ENTRIES] = (uint64_t)workload << 32 | queries;
}

void device_costs_record(struct device_costs *costs, unsigned device, uint32_t workload,
                         double cost, uint64_t elapsed, uint64_t now)
{
    struct device_cost *entry = &costs->entries[device][workload % COST_ENTRIES];
    /* One slow batch should not idle a device, so a cost rises by at most a factor of 2. */
    if (entry->workload == workload && entry->expiry > now)
        cost = MIN(cost, 2.0 * entry->cost);
    *entry =
        (struct device_cost){workload, (float)cost, now + MAX(EXPIRY_FACTOR * elapsed, MIN_EXPIRY)};
}

static const struct device_cost *find(const struct device_costs *costs, unsigned device,
                                      uint32_t workload)
{
    const struct device_cost *entry = &costs->entries[device][workload % COST_ENTRIES];
    return entry->workload == workload && entry->cost > 0 ? entry : NULL;
}

/* How many times longer one device takes than another: as measured, or else by their scan rates. */
static double slowness(const struct engine *engine, const struct device_costs *costs,
                       uint32_t workload, unsigned first, unsigned second, uint64_t now)
{
    const struct device_cost *a = find(costs, first, workload), *b = find(costs, second, workload);
    if (a != NULL && b != NULL && (a->cost > b->cost ? a : b)->expiry > now)
        return (double)a->cost / b->cost;
    return engine->devices[second].scan_rate / engine->devices[first].scan_rate;
}

unsigned choose_device(const struct engine *engine, const struct device_costs *costs,
                       uint32_t workload, device_set candidates, const unsigned loads[MAX_DEVICES],
                       uint64_t now)
{
    unsigned best = (unsigned)__builtin_ctz(candidates);
    EACH_DEVICE (device, candidates & ~device_bit(best)) {
        if (slowness(engine, costs, workload, device, best, now) * (loads[device] + 1) <
            loads[best] + 1)
            best = device;
    }
    return best;
}
