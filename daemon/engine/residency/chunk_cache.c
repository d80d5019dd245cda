#include "daemon/engine/residency/chunk_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

struct cache_entry {
    struct device_tree *tree;
    uint32_t chunk; /* or NO_CHUNK */
    unsigned users; /* requests, or else an uploader */
    uint64_t last_use;
};

struct transfer {
    struct job job;
    struct chunk_cache *cache;
    struct uploader *uploader;
    struct cache_entry *entry; /* NULL if none is under way */
    uint32_t chunk;
};

struct chunk_cache {
    const struct tree *tree;
    uint32_t chunk_leaves, chunks, entry_count;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list requests;       /* the first has waited longest for a chunk of its choice */
    uint8_t demand[MAX_CHUNKS]; /* how many of those want each */
    bool is_cached[MAX_CHUNKS]; /* it is here, or on its way */
    uint64_t uses, transferred;
    struct error failure; /* of the latest transfer that failed */

    struct transfer transfers[UPLOADERS];
    struct cache_entry entries[];
};

/* ---- Transfers, which start with the lock held ---- */

static struct cache_entry *find_evictable(struct chunk_cache *cache)
{
    struct cache_entry *oldest = NULL;
    for (struct cache_entry *entry = cache->entries; entry < cache->entries + cache->entry_count;
         entry++) {
        if (entry->users > 0)
            continue;
        if (entry->chunk == NO_CHUNK)
            return entry;
        if (cache->demand[entry->chunk] == 0 &&
            (oldest == NULL || entry->last_use < oldest->last_use))
            oldest = entry;
    }
    return oldest;
}

/* Of the chunks that a request waits for, the one that most others want too; or NO_CHUNK. */
static uint32_t most_wanted(const struct chunk_cache *cache, const struct chunk_request *request)
{
    uint32_t best = NO_CHUNK;
    for (uint32_t chunk = 0; chunk < cache->chunks; chunk++) {
        if (request->wanted[chunk] && !cache->is_cached[chunk] &&
            (best == NO_CHUNK || cache->demand[chunk] > cache->demand[best]))
            best = chunk;
    }
    return best;
}

/* Requests choose in turn, so one that wants a rare chunk is not left waiting. */
static void start_transfer(struct chunk_cache *cache, struct transfer *transfer)
{
    struct cache_entry *entry = transfer->entry == NULL ? find_evictable(cache) : NULL;
    if (entry == NULL)
        return;
    LIST_EACH (link, &cache->requests) {
        const struct chunk_request *request = CONTAINER_OF(link, struct chunk_request, link);
        uint32_t chunk = request->failed ? NO_CHUNK : most_wanted(cache, request);
        if (chunk == NO_CHUNK)
            continue;
        list_remove(link);
        list_append(&cache->requests, link);
        if (entry->chunk != NO_CHUNK)
            cache->is_cached[entry->chunk] = false;
        cache->is_cached[chunk] = true;
        entry->chunk = NO_CHUNK;
        entry->users++;
        transfer->entry = entry;
        transfer->chunk = chunk;
        uploader_submit(transfer->uploader, &transfer->job);
        return;
    }
}

static void start_transfers(struct chunk_cache *cache)
{
    for (unsigned i = 0; i < UPLOADERS; i++)
        start_transfer(cache, &cache->transfers[i]);
}

static void run_transfer(struct job *job)
{
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    struct chunk_cache *cache = transfer->cache;
    struct cache_entry *entry = transfer->entry;
    uint32_t nth = transfer->chunk;
    struct chunk chunk;
    struct error error;
    bool ok = chunk_cut(&chunk, cache->tree, cache->chunk_leaves, nth)
                  ? uploader_copy(transfer->uploader, &chunk, entry->tree, &error)
                  : error_no_memory(&error);
    chunk_clear(&chunk);

    pthread_mutex_lock(&cache->lock);
    entry->chunk = ok ? nth : NO_CHUNK;
    entry->users--;
    cache->is_cached[nth] = ok;
    if (!ok)
        cache->failure = error;
    LIST_EACH (link, &cache->requests) {
        struct chunk_request *request = CONTAINER_OF(link, struct chunk_request, link);
        request->failed |= !ok && request->wanted[nth];
    }
    transfer->entry = NULL;
    cache->transferred++;
    start_transfers(cache);
    pthread_cond_broadcast(&cache->changed);
    pthread_mutex_unlock(&cache->lock);
}

/* ---- Requests ---- */

/* With the lock held. */
static struct cache_entry *find_wanted(struct chunk_cache *cache,
                                       const struct chunk_request *request)
{
    for (struct cache_entry *entry = cache->entries; entry < cache->entries + cache->entry_count;
         entry++) {
        if (entry->chunk != NO_CHUNK && request->wanted[entry->chunk])
            return entry;
    }
    return NULL;
}

/* With the lock held. */
static bool is_transferring(const struct chunk_cache *cache)
{
    bool any = false;
    for (unsigned i = 0; i < UPLOADERS; i++)
        any |= cache->transfers[i].entry != NULL;
    return any;
}

/* With the lock held, which is released during the wait. */
static bool await_change(struct chunk_cache *cache, struct chunk_request *request)
{
    uint64_t transferred = cache->transferred;
    wait_at_most(&cache->changed, &cache->lock, LONGEST_SILENCE);
    bool may_be_stuck = cache->transferred == transferred && is_transferring(cache);
    return may_be_stuck || request->keep_waiting == NULL || request->keep_waiting(request);
}

/* With the lock held, which is released during the search. */
static bool use_next(struct chunk_cache *cache, struct chunk_request *request)
{
    struct cache_entry *entry = NULL;
    start_transfers(cache);
    while (!request->failed && (entry = find_wanted(cache, request)) == NULL) {
        if (!await_change(cache, request))
            return false;
    }
    if (request->failed) {
        *request->error = cache->failure;
        return false;
    }
    request->wanted[entry->chunk] = false;
    cache->demand[entry->chunk]--;
    entry->users++;
    pthread_mutex_unlock(&cache->lock);
    bool ok = request->use == NULL || request->use(request, entry->chunk, entry->tree);
    pthread_mutex_lock(&cache->lock);
    entry->users--;
    entry->last_use = ++cache->uses;
    return ok;
}

bool chunk_cache_use(struct chunk_cache *cache, struct chunk_request *request)
{
    pthread_mutex_lock(&cache->lock);
    uint32_t left = 0;
    for (uint32_t chunk = 0; chunk < cache->chunks; chunk++) {
        cache->demand[chunk] += request->wanted[chunk];
        left += request->wanted[chunk];
    }
    request->failed = false;
    list_append(&cache->requests, &request->link);

    while (left > 0 && use_next(cache, request))
        left--;

    list_remove(&request->link);
    for (uint32_t chunk = 0; chunk < cache->chunks; chunk++) {
        cache->demand[chunk] -= request->wanted[chunk];
        request->wanted[chunk] = false;
    }
    start_transfers(cache);
    pthread_mutex_unlock(&cache->lock);
    return left == 0;
}

bool chunk_cache_preload(struct chunk_cache *cache, uint32_t first, uint32_t end,
                         struct error *error)
{
    struct chunk_request request = {.error = error};
    for (uint32_t chunk = first; chunk < MIN(end, first + cache->entry_count); chunk++)
        request.wanted[chunk] = true;
    return chunk_cache_use(cache, &request);
}

/* ---- The cache ---- */

uint32_t chunk_cache_chunks(const struct chunk_cache *cache)
{
    return cache->chunks;
}

uint32_t chunk_cache_full_chunks(const struct chunk_cache *cache)
{
    return cache->tree->shape.points / LEAF / cache->chunk_leaves;
}

struct chunk_cache *chunk_cache_create(struct device *device, const struct tree *tree,
                                       struct chunking chunking, const struct kernel *pack,
                                       struct error *error)
{
    struct chunk_cache *cache =
        calloc(1, sizeof *cache + chunking.cache_entries * sizeof(struct cache_entry));
    if (cache == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *cache = (struct chunk_cache){
        .tree = tree,
        .chunk_leaves = chunking.leaves,
        .chunks = chunk_count(&tree->shape, chunking.leaves),
        .entry_count = chunking.cache_entries,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    list_init(&cache->requests);
    for (unsigned i = 0; i < UPLOADERS; i++)
        cache->transfers[i] = (struct transfer){
            .job.run = run_transfer, .cache = cache, .uploader = chunking.uploaders[i]};

    const struct tree_shape shape = chunk_shape(&tree->shape, chunking.leaves, 0);
    bool ok = true;
    for (struct cache_entry *entry = cache->entries;
         ok && entry < cache->entries + cache->entry_count; entry++) {
        entry->chunk = NO_CHUNK;
        entry->tree = device_tree_create(device, tree, &shape, pack, error);
        ok = entry->tree != NULL;
    }
    if (ok)
        return cache;
    chunk_cache_destroy(cache);
    return NULL;
}

void chunk_cache_destroy(struct chunk_cache *cache)
{
    if (cache == NULL)
        return;
    /* A request that failed may have left a transfer under way. */
    pthread_mutex_lock(&cache->lock);
    while (is_transferring(cache))
        pthread_cond_wait(&cache->changed, &cache->lock);
    pthread_mutex_unlock(&cache->lock);

    for (uint32_t i = 0; i < cache->entry_count; i++)
        device_tree_destroy(cache->entries[i].tree);
    free(cache);
}
