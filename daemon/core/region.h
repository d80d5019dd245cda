/* A region is memory that one connection's client shares with the server.
 *
 * The client can write to it at any time, though it cannot shrink it. So copy a value out before
 * checking it, and never read back what was written there. Any thread may call these. */
#ifndef DAEMON_CORE_REGION_H
#define DAEMON_CORE_REGION_H

#include <stdint.h>

#include "base/pool.h"
#include "daemon/engine/batch.h"

/* What all regions have in common. */
struct regions {
    struct pool *reaper;
    _Atomic uint64_t size;    /* of those that are mapped */
    _Atomic uint64_t carried; /* the bytes of requests and replies that have gone through them */
};

struct region {
    struct shared_memory memory;
    struct regions *all;
    atomic_size_t references;
    struct job unmap;
};

/* Maps a region of zeros, and sets `fd` to its sealed memfd, which the caller closes. Returns one
 * reference, or NULL: with ERROR_BUSY if all together would be larger than `limit`. */
struct region *region_create(struct regions *all, size_t size, uint64_t limit, int *fd,
                             struct error *error);

/* Both ignore NULL. The last release has the reaper unmap the region. */
struct region *region_retain(struct region *region);
void region_release(struct region *region);

static inline bool region_contains(const struct region *region, const void *pointer)
{
    return (uintptr_t)pointer - (uintptr_t)region->memory.bytes < region->memory.size;
}

/* ---- Rooms ---- */

#define ROOM_ALIGNMENT ((size_t)64)

/* The part of a region that a request has left for its results. Only the holder of the request's
 * task may take from it or write to it. */
struct room {
    struct region *region; /* borrowed; NULL if the request has no room */
    size_t next, end;      /* offsets in the region */
};

/* Takes so many bytes at the next aligned offset. Returns NULL, and takes none, if they do not
 * fit. */
void *room_take(struct room *room, size_t size);

#endif
