/* The chunk cache: those chunks of a tree that one device holds. It evicts the least recently used
 * that nobody wants.
 *
 * Batches say which chunks they want, and take them in whatever order they come. Meanwhile the
 * uploaders bring those that most batches lack, so a chunk is copied once for all that are under
 * way, and while they search others. Any thread may use it. */
#ifndef DAEMON_ENGINE_RESIDENCY_CHUNK_CACHE_H
#define DAEMON_ENGINE_RESIDENCY_CHUNK_CACHE_H

#include "base/clock.h"
#include "daemon/engine/residency/uploader.h"

/* The device, the tree, the uploaders and the kernel are borrowed. The cache starts empty. */
struct chunk_cache *chunk_cache_create(struct device *device, const struct tree *tree,
                                       struct chunking chunking, const struct kernel *pack,
                                       struct error *error);

/* NULL is ignored. */
void chunk_cache_destroy(struct chunk_cache *cache);

uint32_t chunk_cache_chunks(const struct chunk_cache *cache);
uint32_t chunk_cache_full_chunks(const struct chunk_cache *cache);

/* How long a batch may wait for others before it says that it is not stuck. */
#define LONGEST_SILENCE (100 * MILLISECOND)

struct chunk_request {
    /* Searches a chunk. The device must be done with it on return, even after a failure. It may be
     * NULL. */
    bool (*use)(struct chunk_request *request, uint32_t chunk, const struct device_tree *tree);
    /* Called now and then during a wait, unless that is for an uploader that may be stuck.
     * Returning false, with the error set, ends the wait. It may be NULL. */
    bool (*keep_waiting)(struct chunk_request *request);
    struct error *error;
    bool wanted[MAX_CHUNKS];

    /* The cache's own. */
    struct list link;
    bool failed;
};

/* Uses each wanted chunk once, unless something fails. Afterwards none is wanted. */
bool chunk_cache_use(struct chunk_cache *cache, struct chunk_request *request);

/* Uploads as many of a run of chunks as the cache has room for. */
bool chunk_cache_preload(struct chunk_cache *cache, uint32_t first, uint32_t end,
                         struct error *error);

#endif
