/* A tree in chunks on one device: their map, and berths that hold some of them.
 *
 * Batches say which chunks they want, and take them in whatever order they come. Meanwhile the
 * porters bring those that most of them lack, so a chunk is copied once for all that are under
 * way, and while they search others. Any thread may use it. */
#ifndef DAEMON_ENGINE_RESIDENCY_CHUNK_CACHE_H
#define DAEMON_ENGINE_RESIDENCY_CHUNK_CACHE_H

#include "base/clock.h"
#include "daemon/engine/residency/uploader.h"

/* The device, its porters and the tree are borrowed. Its berths start empty. */
struct chunk_cache *chunk_cache_create(struct device *device,
                                       struct uploader *const uploaders[UPLOADERS],
                                       const struct strategy *strategy, const struct tree *tree,
                                       uint32_t chunk_leaves, uint32_t cache_entries,
                                       struct error *error);

/* NULL is ignored. */
void chunk_cache_destroy(struct chunk_cache *cache);

struct device_tree *chunk_cache_top_tree(const struct chunk_cache *cache);
uint32_t chunk_cache_chunks(const struct chunk_cache *cache);
uint32_t chunk_cache_full_chunks(const struct chunk_cache *cache);

/* How long a batch may wait for others before it says that it is not stuck. */
#define LONGEST_SILENCE (100 * MILLISECOND)

struct chunk_request {
    /* The device must be done with the chunk on return, even after a failure. It may be NULL. */
    bool (*visit)(struct chunk_request *request, uint32_t chunk,
                  const struct device_tree *resident);
    /* Now and then while it waits, unless that is for a porter who may be stuck. Returning false,
     * with the error set, ends the wait. It may be NULL. */
    bool (*keep_waiting)(struct chunk_request *request);
    struct error *error;
    bool wanted[MAX_CHUNKS];

    /* The depot's own. */
    struct list link;
    bool failed;
};

/* Visits each wanted chunk once, unless something fails. Afterwards none is wanted. */
bool chunk_cache_use(struct chunk_cache *cache, struct chunk_request *request);

/* Brings in as many of a run of chunks as there are berths for. */
bool chunk_cache_preload(struct chunk_cache *cache, uint32_t first, uint32_t end,
                         struct error *error);

#endif
