#include "daemon/engine/residency/chunk_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

struct berth {
    struct resident *resident;
    uint32_t chunk; /* or NO_CHUNK */
    unsigned users; /* visitors, or else a porter */
    uint64_t last_use;
};

struct delivery {
    struct job job;
    struct depot *depot;
    struct porter *porter;
    struct berth *berth; /* NULL if none is under way */
    uint32_t chunk;
};

struct depot {
    const struct tree *tree;
    uint32_t chunk_leaves, chunks, berth_count;
    struct tree *map_tree;
    struct resident *map;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list visitors;       /* the first has waited longest for a chunk of its choice */
    uint8_t wishes[MAX_CHUNKS]; /* how many of those want each */
    bool has_berth[MAX_CHUNKS]; /* it is here, or on its way */
    uint64_t uses, delivered;
    struct error failure; /* of the latest delivery that failed */

    struct delivery deliveries[PORTERS];
    struct berth cache_entries[];
};

/* ---- Deliveries, chosen with the lock held ---- */

static struct berth *find_vacancy(struct depot *depot)
{
    struct berth *oldest = NULL;
    for (struct berth *berth = depot->cache_entries;
         berth < depot->cache_entries + depot->berth_count; berth++) {
        if (berth->users > 0)
            continue;
        if (berth->chunk == NO_CHUNK)
            return berth;
        if (depot->wishes[berth->chunk] == 0 &&
            (oldest == NULL || berth->last_use < oldest->last_use))
            oldest = berth;
    }
    return oldest;
}

/* Of the chunks that it waits for, the one that most others want too; or NO_CHUNK. */
static uint32_t choice_of(const struct depot *depot, const struct visitor *visitor)
{
    uint32_t best = NO_CHUNK;
    for (uint32_t chunk = 0; chunk < depot->chunks; chunk++) {
        if (visitor->wanted[chunk] && !depot->has_berth[chunk] &&
            (best == NO_CHUNK || depot->wishes[chunk] > depot->wishes[best]))
            best = chunk;
    }
    return best;
}

/* Visitors choose in turn, so one with a rare wish is not left waiting. */
static void order(struct depot *depot, struct delivery *delivery)
{
    struct berth *berth = delivery->berth == NULL ? find_vacancy(depot) : NULL;
    if (berth == NULL)
        return;
    LIST_EACH (link, &depot->visitors) {
        const struct visitor *visitor = CONTAINER_OF(link, struct visitor, link);
        uint32_t chunk = visitor->failed ? NO_CHUNK : choice_of(depot, visitor);
        if (chunk == NO_CHUNK)
            continue;
        list_remove(link);
        list_append(&depot->visitors, link);
        if (berth->chunk != NO_CHUNK)
            depot->has_berth[berth->chunk] = false;
        depot->has_berth[chunk] = true;
        berth->chunk = NO_CHUNK;
        berth->users++;
        delivery->berth = berth;
        delivery->chunk = chunk;
        porter_submit(delivery->porter, &delivery->job);
        return;
    }
}

static void order_next(struct depot *depot)
{
    for (unsigned i = 0; i < PORTERS; i++)
        order(depot, &depot->deliveries[i]);
}

static void deliver(struct job *job)
{
    struct delivery *delivery = CONTAINER_OF(job, struct delivery, job);
    struct depot *depot = delivery->depot;
    struct berth *berth = delivery->berth;
    uint32_t nth = delivery->chunk;
    struct chunk chunk;
    struct error error;
    bool ok = chunk_cut(&chunk, depot->tree, depot->chunk_leaves, nth)
                  ? porter_carry(delivery->porter, &chunk, berth->resident, &error)
                  : error_no_memory(&error);
    chunk_clear(&chunk);

    pthread_mutex_lock(&depot->lock);
    berth->chunk = ok ? nth : NO_CHUNK;
    berth->users--;
    depot->has_berth[nth] = ok;
    if (!ok)
        depot->failure = error;
    LIST_EACH (link, &depot->visitors) {
        struct visitor *visitor = CONTAINER_OF(link, struct visitor, link);
        visitor->failed |= !ok && visitor->wanted[nth];
    }
    delivery->berth = NULL;
    depot->delivered++;
    order_next(depot);
    pthread_cond_broadcast(&depot->changed);
    pthread_mutex_unlock(&depot->lock);
}

/* ---- Visits ---- */

/* With the lock held. */
static struct berth *find_wanted(struct depot *depot, const struct visitor *visitor)
{
    for (struct berth *berth = depot->cache_entries;
         berth < depot->cache_entries + depot->berth_count; berth++) {
        if (berth->chunk != NO_CHUNK && visitor->wanted[berth->chunk])
            return berth;
    }
    return NULL;
}

/* With the lock held. */
static bool is_delivering(const struct depot *depot)
{
    bool any = false;
    for (unsigned i = 0; i < PORTERS; i++)
        any |= depot->deliveries[i].berth != NULL;
    return any;
}

/* With the lock held, but not meanwhile. */
static bool await_news(struct depot *depot, struct visitor *visitor)
{
    uint64_t delivered = depot->delivered;
    wait_at_most(&depot->changed, &depot->lock, LONGEST_SILENCE);
    bool may_be_stuck = depot->delivered == delivered && is_delivering(depot);
    return may_be_stuck || visitor->keep_waiting == NULL || visitor->keep_waiting(visitor);
}

/* Likewise. */
static bool visit_next(struct depot *depot, struct visitor *visitor)
{
    struct berth *berth = NULL;
    order_next(depot);
    while (!visitor->failed && (berth = find_wanted(depot, visitor)) == NULL) {
        if (!await_news(depot, visitor))
            return false;
    }
    if (visitor->failed) {
        *visitor->error = depot->failure;
        return false;
    }
    visitor->wanted[berth->chunk] = false;
    depot->wishes[berth->chunk]--;
    berth->users++;
    pthread_mutex_unlock(&depot->lock);
    bool ok = visitor->visit == NULL || visitor->visit(visitor, berth->chunk, berth->resident);
    pthread_mutex_lock(&depot->lock);
    berth->users--;
    berth->last_use = ++depot->uses;
    return ok;
}

bool depot_visit(struct depot *depot, struct visitor *visitor)
{
    pthread_mutex_lock(&depot->lock);
    uint32_t left = 0;
    for (uint32_t chunk = 0; chunk < depot->chunks; chunk++) {
        depot->wishes[chunk] += visitor->wanted[chunk];
        left += visitor->wanted[chunk];
    }
    visitor->failed = false;
    list_append(&depot->visitors, &visitor->link);

    while (left > 0 && visit_next(depot, visitor))
        left--;

    list_remove(&visitor->link);
    for (uint32_t chunk = 0; chunk < depot->chunks; chunk++) {
        depot->wishes[chunk] -= visitor->wanted[chunk];
        visitor->wanted[chunk] = false;
    }
    order_next(depot);
    pthread_mutex_unlock(&depot->lock);
    return left == 0;
}

bool depot_stock(struct depot *depot, uint32_t first, uint32_t end, struct error *error)
{
    struct visitor visitor = {.error = error};
    for (uint32_t chunk = first; chunk < MIN(end, first + depot->berth_count); chunk++)
        visitor.wanted[chunk] = true;
    return depot_visit(depot, &visitor);
}

/* ---- The depot ---- */

struct resident *depot_map(const struct depot *depot)
{
    return depot->map;
}

uint32_t depot_chunks(const struct depot *depot)
{
    return depot->chunks;
}

uint32_t depot_full_chunks(const struct depot *depot)
{
    return depot->tree->shape.points / LEAF / depot->chunk_leaves;
}

static bool make_map(struct depot *depot, struct device *device, const struct strategy *path,
                     struct error *error)
{
    const struct strategy unflushed = {.walk = path->walk, .flushing = TRISTATE_NEVER};
    depot->map_tree = chunk_top_tree(depot->tree, depot->chunk_leaves);
    if (depot->map_tree == NULL)
        return error_no_memory(error);
    depot->map = resident_create(device, depot->map_tree, &unflushed, error);
    return depot->map != NULL &&
           toolkit_add_summons(&depot->map->toolkit, device, &depot->map->shape, path, error);
}

struct depot *depot_create(struct device *device, struct porter *const porters[PORTERS],
                           const struct strategy *path, const struct tree *tree,
                           uint32_t chunk_leaves, uint32_t cache_entries, struct error *error)
{
    struct depot *depot = calloc(1, sizeof *depot + cache_entries * sizeof(struct berth));
    if (depot == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *depot = (struct depot){
        .tree = tree,
        .chunk_leaves = chunk_leaves,
        .chunks = chunk_count(&tree->shape, chunk_leaves),
        .berth_count = cache_entries,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    list_init(&depot->visitors);
    for (unsigned i = 0; i < PORTERS; i++)
        depot->deliveries[i] =
            (struct delivery){.job.run = deliver, .depot = depot, .porter = porters[i]};

    const struct tree_shape shape = chunk_shape(&tree->shape, chunk_leaves, 0);
    bool ok = make_map(depot, device, path, error);
    for (struct berth *berth = depot->cache_entries;
         ok && berth < depot->cache_entries + cache_entries; berth++) {
        berth->chunk = NO_CHUNK;
        berth->resident = resident_reserve(device, tree, &shape, path, error);
        ok = berth->resident != NULL;
    }
    if (ok)
        return depot;
    depot_destroy(depot);
    return NULL;
}

void depot_destroy(struct depot *depot)
{
    if (depot == NULL)
        return;
    /* A visitor that failed may have left one under way. */
    pthread_mutex_lock(&depot->lock);
    while (is_delivering(depot))
        pthread_cond_wait(&depot->changed, &depot->lock);
    pthread_mutex_unlock(&depot->lock);

    for (uint32_t i = 0; i < depot->berth_count; i++)
        resident_destroy(depot->cache_entries[i].resident);
    resident_destroy(depot->map);
    tree_destroy(depot->map_tree);
    free(depot);
}
