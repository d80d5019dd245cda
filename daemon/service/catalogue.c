#include "daemon/service/catalogue.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void catalogue_init(struct catalogue *catalogue, struct engine *engine, struct pool *janitor,
                    uint64_t device_memory, uint32_t max_indexes)
{
    *catalogue = (struct catalogue){
        .engine = engine,
        .janitor = janitor,
        .device_memory = device_memory,
        .max_indexes = max_indexes,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    list_init(&catalogue->indexes);
    list_init(&catalogue->committed);
}

static struct index *index_at(struct list *link)
{
    return CONTAINER_OF(link, struct index, in_catalogue);
}

static void unlist(struct catalogue *catalogue, struct index *index)
{
    list_remove(&index->in_catalogue);
    index->listed = false;
    catalogue->count--;
}

void catalogue_clear(struct catalogue *catalogue)
{
    LIST_EACH (link, &catalogue->indexes) {
        unlist(catalogue, index_at(link));
        index_release(index_at(link));
    }
}

static void dispose(struct job *job)
{
    struct index *index = CONTAINER_OF(job, struct index, disposal);
    if (index->resident != NULL)
        index->catalogue->engine->evict(index->resident);
    dataset_clear(&index->data);
    free(index);
}

struct index *index_create(struct catalogue *catalogue, const char *name)
{
    struct index *index = malloc(sizeof *index);
    if (index == NULL)
        return NULL;
    *index = (struct index){.catalogue = catalogue, .references = 1, .disposal.run = dispose};
    list_init(&index->in_catalogue);
    snprintf(index->name, sizeof index->name, "%s", name);
    return index;
}

void index_release(struct index *index)
{
    if (atomic_fetch_sub(&index->references, 1) > 1)
        return;
    struct catalogue *catalogue = index->catalogue;
    /* Refunded ahead of the janitor, so that a load straight after a drop finds the room. */
    pthread_mutex_lock(&catalogue->lock);
    catalogue->reserved -= index->device_bytes;
    list_remove(&index->in_catalogue);
    pthread_mutex_unlock(&catalogue->lock);
    pool_submit(catalogue->janitor, &index->disposal);
}

/* Returns the index of that name, or NULL. Sets any `place` to the link that it belongs before. */
static struct index *look_up(struct catalogue *catalogue, const char *name, struct list **place)
{
    struct list *link = catalogue->indexes.next;
    int order = 1;
    while (link != &catalogue->indexes && (order = strcmp(index_at(link)->name, name)) < 0)
        link = link->next;
    if (place != NULL)
        *place = link;
    return order == 0 ? index_at(link) : NULL;
}

static bool has_place_for(struct catalogue *catalogue, const char *name, struct error *error)
{
    if (catalogue->count >= catalogue->max_indexes && look_up(catalogue, name, NULL) == NULL)
        return FAIL(error, ERROR_LIMIT, "the server holds its limit of %u indexes (--max-indexes)",
                    catalogue->max_indexes);
    return true;
}

static uint64_t footprint(const struct index *index, const struct tree_shape *shape)
{
    return index->catalogue->engine->footprint(index->catalogue->engine, shape);
}

static bool has_memory_for(const struct index *index, const struct tree_shape *shape, uint64_t size,
                           struct error *error)
{
    struct catalogue *catalogue = index->catalogue;
    uint64_t available = catalogue->device_memory - (catalogue->reserved - index->device_bytes);
    if (size > catalogue->device_memory)
        return FAIL(error, ERROR_LIMIT,
                    "not enough device memory: %u points have a size of %" PRIu64
                    " bytes, and the limit is %" PRIu64 " (--device-memory)",
                    shape->points, size, catalogue->device_memory);
    if (size > available)
        return FAIL(error, ERROR_NO_MEMORY,
                    "device memory is full: %u points need %" PRIu64 " bytes, and %" PRIu64
                    " of %" PRIu64 " are free (--device-memory); %s",
                    shape->points, size, available, catalogue->device_memory,
                    look_up(catalogue, index->name, NULL) != NULL
                        ? "an index keeps its own until it is replaced, so drop it first"
                        : "indexes hold it until they are dropped and their requests have ended");
    for (int part = 0; part < TREE_PARTS; part++) {
        if (shape->part_size[part] > catalogue->engine->largest_part)
            return FAIL(error, ERROR_LIMIT,
                        "%u points need an array with a size of %zu bytes, and the device's "
                        "largest allocation is %" PRIu64,
                        shape->points, shape->part_size[part], catalogue->engine->largest_part);
    }
    return true;
}

bool index_would_fit(const struct index *index, const struct tree_shape *shape, struct error *error)
{
    struct catalogue *catalogue = index->catalogue;
    pthread_mutex_lock(&catalogue->lock);
    bool fits = has_place_for(catalogue, index->name, error) &&
                has_memory_for(index, shape, footprint(index, shape), error);
    pthread_mutex_unlock(&catalogue->lock);
    return fits;
}

bool index_reserve(struct index *index, const struct tree_shape *shape, struct error *error)
{
    struct catalogue *catalogue = index->catalogue;
    uint64_t size = footprint(index, shape);
    pthread_mutex_lock(&catalogue->lock);
    bool fits = has_memory_for(index, shape, size, error);
    if (fits) {
        catalogue->reserved += size - index->device_bytes;
        index->device_bytes = size;
    }
    pthread_mutex_unlock(&catalogue->lock);
    return fits;
}

void index_commit(struct index *index)
{
    pthread_mutex_lock(&index->catalogue->lock);
    list_append(&index->catalogue->committed, &index->in_catalogue);
    pthread_mutex_unlock(&index->catalogue->lock);
}

/* Keeps a slow build from undoing a later change: marks the name's commits before `end`. */
static void overtake(struct catalogue *catalogue, const char *name, const struct list *end)
{
    for (struct list *link = catalogue->committed.next; link != end; link = link->next)
        index_at(link)->overtaken |= strcmp(index_at(link)->name, name) == 0;
}

/* Returns the index that it replaces, or NULL. */
static struct index *enlist(struct catalogue *catalogue, struct index *index)
{
    struct list *place;
    struct index *old = look_up(catalogue, index->name, &place);
    overtake(catalogue, index->name, &index->in_catalogue);
    list_remove(&index->in_catalogue);
    list_append(place, &index->in_catalogue);
    index->listed = true;
    index->references++;
    catalogue->count++;
    if (old != NULL)
        unlist(catalogue, old);
    return old;
}

bool index_publish(struct index *index, struct error *error)
{
    struct catalogue *catalogue = index->catalogue;
    pthread_mutex_lock(&catalogue->lock);
    bool ok = index->overtaken || has_place_for(catalogue, index->name, error);
    struct index *old = ok && !index->overtaken ? enlist(catalogue, index) : NULL;
    pthread_mutex_unlock(&catalogue->lock);
    if (old != NULL)
        index_release(old);
    return ok;
}

/* Returns a reference: a new one, or with `drop` the catalogue's own. */
static struct index *take(struct catalogue *catalogue, const char *name, bool drop,
                          struct error *error)
{
    pthread_mutex_lock(&catalogue->lock);
    struct index *index = look_up(catalogue, name, NULL);
    if (index != NULL && drop) {
        unlist(catalogue, index);
        overtake(catalogue, name, &catalogue->committed);
    } else if (index != NULL) {
        index->references++;
    }
    pthread_mutex_unlock(&catalogue->lock);
    if (index == NULL)
        error_set(error, ERROR_NOT_FOUND, "there is no index named '%s'", name);
    return index;
}

struct index *catalogue_find(struct catalogue *catalogue, const char *name, struct error *error)
{
    return take(catalogue, name, false, error);
}

bool catalogue_drop(struct catalogue *catalogue, const char *name, struct error *error)
{
    struct index *index = take(catalogue, name, true, error);
    if (index != NULL)
        index_release(index);
    return index != NULL;
}

void catalogue_each(struct catalogue *catalogue, void (*visit)(const struct index *, void *),
                    void *context)
{
    pthread_mutex_lock(&catalogue->lock);
    LIST_EACH (link, &catalogue->indexes)
        visit(index_at(link), context);
    pthread_mutex_unlock(&catalogue->lock);
}

void catalogue_usage(struct catalogue *catalogue, uint32_t *indexes, uint64_t *reserved)
{
    pthread_mutex_lock(&catalogue->lock);
    *indexes = catalogue->count;
    *reserved = catalogue->reserved;
    pthread_mutex_unlock(&catalogue->lock);
}
