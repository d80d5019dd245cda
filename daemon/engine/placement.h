/* A placement says where an index lies. Either each of some devices holds all of it, or it is cut
 * into chunks.
 *
 * Chunks are shared out among the devices in runs, and each device has a cache for some number of
 * them. If the caches are too small, chunks stream through them from the host. So a device that
 * fails only changes the shares. */
#ifndef DAEMON_ENGINE_PLACEMENT_H
#define DAEMON_ENGINE_PLACEMENT_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_DEVICES 16

/* Bit n stands for the engine's device n. */
typedef uint32_t device_set;

static inline device_set device_bit(unsigned device)
{
    return 1U << device;
}

#define EACH_DEVICE(device, set)                                                          \
    for (unsigned device##_rest = (set), device; /* NOLINT(bugprone-macro-parentheses) */ \
         device##_rest != 0 && ((device) = (unsigned)__builtin_ctz(device##_rest), true); \
         device##_rest &= device##_rest - 1)

struct placement {
    device_set devices;
    /* Without chunks, all that follows is 0. */
    device_set standby; /* slower ones, which get a share only once the others have failed */
    uint32_t chunks, chunk_leaves;
    uint32_t cache_entries[MAX_DEVICES];
};

/* Of the devices that can be used, those that then search the index. */
static inline device_set placement_active(const struct placement *placement, device_set usable)
{
    device_set active = placement->devices & usable;
    return (active & ~placement->standby) != 0 ? active & ~placement->standby : active;
}

static inline uint32_t placement_cache_entries(const struct placement *placement,
                                               device_set devices)
{
    uint32_t cache_entries = 0;
    EACH_DEVICE (device, devices)
        cache_entries += placement->cache_entries[device];
    return cache_entries;
}

static inline bool placement_streams(const struct placement *placement, device_set active)
{
    return placement_cache_entries(placement, active) < placement->chunks;
}

/* Whether the index streams even while all its devices work. */
static inline bool placement_streams_at_best(const struct placement *placement)
{
    return placement_streams(placement, placement_active(placement, placement->devices));
}

/* A device's share of the chunks runs from its own start to that of the next device. Shares go by
 * cache entries, so if there are enough in all, each device has enough. */
static inline uint32_t placement_start(const struct placement *placement, device_set active,
                                       unsigned device)
{
    uint64_t earlier = placement_cache_entries(placement, active & (device_bit(device) - 1));
    return earlier == 0 ? 0
                        : (uint32_t)(earlier * placement->chunks /
                                     placement_cache_entries(placement, active));
}

#endif
