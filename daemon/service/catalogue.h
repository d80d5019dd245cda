/* The named indexes, and the device memory that they may take. Any thread may use it. */
#ifndef DAEMON_SERVICE_CATALOGUE_H
#define DAEMON_SERVICE_CATALOGUE_H

#include <pthread.h>

#include "daemon/base/pool.h"
#include "daemon/engine/engine.h"
#include "daemon/index/dataset.h"
#include "daemon/service/names.h"
#include "daemon/service/pace.h"

/* One generation of an index. Its upload fills it in; once published, it never changes, and lives
 * until the catalogue and the last search have let go of it. */
struct index {
    atomic_bool listed; /* its name leads to it; a holder may read this without the lock */
    char name[MAX_NAME + 1];
    struct dataset data;
    struct resident *resident;
    uint64_t device_bytes;
    struct paces paces; /* the batcher's */

    struct catalogue *catalogue;
    atomic_uint references;
    struct list in_catalogue; /* among its `committed`, and then its `indexes` */
    bool overtaken;
    struct job disposal;
};

struct catalogue {
    struct engine *engine;
    struct pool *janitor; /* frees indexes, which takes too long for a loop */
    uint64_t device_memory;
    uint32_t max_indexes;

    pthread_mutex_t lock;
    struct list indexes;   /* by name */
    struct list committed; /* those being built, oldest first */
    uint32_t count;
    uint64_t reserved;
};

void catalogue_init(struct catalogue *catalogue, struct engine *engine, struct pool *janitor,
                    uint64_t device_memory, uint32_t max_indexes);

/* Drops every index. */
void catalogue_clear(struct catalogue *catalogue);

/* Returns an empty, unpublished index with one reference, or NULL. Copies the name. */
struct index *index_create(struct catalogue *catalogue, const char *name);
void index_release(struct index *index);

/* Whether the index could be published, were it to grow to this shape now. */
bool index_would_fit(const struct index *index, const struct tree_shape *shape,
                     struct error *error);

/* Claims the device memory for that shape, until the index's last release. */
bool index_reserve(struct index *index, const struct tree_shape *shape, struct error *error);

/* Takes its place in the order of changes to its name. */
void index_commit(struct index *index);

/* Replaces any index of the same name, and the catalogue takes a reference of its own. If a later
 * commit or drop took effect first, this one counts as replaced by it, and succeeds unlisted. */
bool index_publish(struct index *index, struct error *error);

/* Returns a reference to release, or NULL. */
struct index *catalogue_find(struct catalogue *catalogue, const char *name, struct error *error);

bool catalogue_drop(struct catalogue *catalogue, const char *name, struct error *error);

/* Visits each index in order of name, with the catalogue locked. */
void catalogue_each(struct catalogue *catalogue, void (*visit)(const struct index *, void *),
                    void *context);

void catalogue_usage(struct catalogue *catalogue, uint32_t *indexes, uint64_t *reserved);

#endif
