#include "daemon/core/scheduler/estimates.h"

#include <sys/param.h>

#include "base/clock.h"
#include <xxhash.h>

/* A device that was slow gets another chance, but such trials take one part in this many of the
 * time at most. */
#define MEMORY_PER_TRIAL 50
#define SHORTEST_MEMORY SECOND

void timings_note(struct timings *timings, unsigned device, uint32_t kind, double cost,
                  uint64_t elapsed, uint64_t now)
{
    struct timing *timing = &timings->entries[device][kind % TIMINGS];
    /* One hiccup should not bench a device, so a rise is believed by degrees. */
    if (timing->kind == kind && timing->expiry > now)
        cost = MIN(cost, 2.0 * timing->cost);
    *timing =
        (struct timing){kind, (float)cost, now + MAX(MEMORY_PER_TRIAL * elapsed, SHORTEST_MEMORY)};
}

static const struct timing *find(const struct timings *timings, unsigned device, uint32_t kind)
{
    const struct timing *timing = &timings->entries[device][kind % TIMINGS];
    return timing->kind == kind && timing->cost > 0 ? timing : NULL;
}

/* How many times longer the first takes than the second: as measured, or else by their ratings. */
static double slowness(const struct engine *engine, const struct timings *timings, uint32_t kind,
                       unsigned first, unsigned second, uint64_t now)
{
    const struct timing *a = find(timings, first, kind), *b = find(timings, second, kind);
    if (a != NULL && b != NULL && (a->cost > b->cost ? a : b)->expiry > now)
        return (double)a->cost / b->cost;
    return engine->devices[second].scan_rate / engine->devices[first].scan_rate;
}

unsigned dispatch_choose(const struct engine *engine, const struct timings *timings, uint32_t kind,
                         device_set candidates, const unsigned loads[MAX_DEVICES], uint64_t now)
{
    unsigned best = (unsigned)__builtin_ctz(candidates);
    EACH_DEVICE (device, candidates & ~device_bit(best)) {
        if (slowness(engine, timings, kind, device, best, now) * (loads[device] + 1) <
            loads[best] + 1)
            best = device;
    }
    return best;
}



/* An ask's two paces never share an entry. */
uint32_t pace_kind(const struct op *op, const struct query_group *ask, bool brief)
{
    return XXH32(&ask->max_key, sizeof ask->max_key, ask->k * OP_COUNT + op->id) * 2 + brief;
}

uint32_t pace_get(struct paces *paces, uint32_t kind)
{
    uint64_t entry = paces->entries[kind % PACES];
    return entry >> 32 == kind ? (uint32_t)entry : 0;
}

void pace_set(struct paces *paces, uint32_t kind, uint32_t queries)
{
    paces->entries[kind % PACES] = (uint64_t)kind << 32 | queries;
}
