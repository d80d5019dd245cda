/* The named indexes, and the memory that they may take. Any thread may use it, but only one at a
 * time may change what a name leads to: the one that restores, and then the service's clerk.
 *
 * Public indexes share one set of names. Each owner has a set of its own, for its temporary
 * indexes, and any thread may remove an owner with all of those. */
#ifndef DAEMON_CORE_CATALOGUE_CATALOGUE_H
#define DAEMON_CORE_CATALOGUE_CATALOGUE_H

#include <pthread.h>

#include "base/pool.h"
#include "daemon/core/catalogue/budget.h"
#include "daemon/core/scheduler/device_monitor.h"
#include "daemon/core/scheduler/estimates.h"
#include "daemon/core/spec.h"
#include "daemon/index/dataset.h"

/* One generation of an index. Its upload or its file fills it in; once published, it never changes,
 * and lives until the catalogue and the last search have let go of it. */
struct index {
    atomic_bool listed; /* its name leads to it; a holder may read this without the lock */
    char name[MAX_NAME + 1];
    struct owner_id owner; /* set only if it is temporary */
    struct dataset data;
    struct placement placement;
    struct device_index *device_index;
    struct reservation reservation;

    /* The batcher's. */
    struct batch_sizes batch_sizes[MAX_DEVICES];
    struct device_costs costs;
    uint64_t streaming_time; /* of its latest large batch, if that was streamed */
    /* The fitter's. Until then, a device that it failed to equip is best left alone. */
    _Atomic uint64_t next_compile_time;

    struct catalogue *catalogue;
    atomic_uint references;
    struct list in_catalogue; /* among its `committed`, and then its or an owner's `indexes` */
    uint64_t sequence;
    bool is_empty;   /* of a commit: it has no points */
    bool superseded; /* a later commit or drop of its name took effect first */
    struct job disposal;
};

struct catalogue {
    const struct device_monitor *monitor;
    struct pool *reaper; /* frees indexes, which takes too long for a loop */
    uint64_t instance;   /* random, so that clients can tell it from another daemon's */
    _Atomic uint64_t last_sequence;

    pthread_mutex_t lock;
    struct list indexes;   /* the public ones, by name */
    struct list owners;    /* of the temporary ones */
    struct list committed; /* those being built */
    struct list refusals;  /* names whose stored file cannot be served */
    struct catalogue_stats {
        uint64_t indexes, max_indexes, refusals;
        uint64_t temporaries; /* among the indexes */
        struct memory_budget budget;
    } stats;
};

void catalogue_init(struct catalogue *catalogue, const struct device_monitor *monitor,
                    struct pool *reaper);

/* Evicts nothing. */
void catalogue_limit(struct catalogue *catalogue, const struct reservation *memory,
                     uint64_t max_indexes);

/* Forgets every index. */
void catalogue_clear(struct catalogue *catalogue);

/* Returns an empty, unpublished index with one reference, or NULL. Copies the name. */
struct index *index_create(struct catalogue *catalogue, const char *name);
void index_release(struct index *index);

/* The devices that would search it for that op now. With none, it must be equipped first, or
 * else all its devices are lost. */
device_set index_active_devices(const struct index *index, const struct op *op);

/* Whether those have too few berths for its chunks. */
bool index_is_streamed(const struct index *index, const struct op *op);

/* With the catalogue locked. Returns NULL, or an index without a new reference. */
struct index *catalogue_look_up(struct catalogue *catalogue, struct owner_id owner,
                                const char *name);

/* Returns a reference to release, or NULL. */
struct index *catalogue_find(struct catalogue *catalogue, struct owner_id owner, const char *name,
                             struct error *error);

/* Visits each public index in order of name, with the catalogue locked. */
void catalogue_each(struct catalogue *catalogue, void (*visit)(const struct index *, void *),
                    void *context);

/* The same, with the owner's indexes among them, and in place of any of the same names. */
void catalogue_each_visible(struct catalogue *catalogue, struct owner_id owner,
                            void (*visit)(const struct index *, void *), void *context);

struct catalogue_stats catalogue_stats(struct catalogue *catalogue);

/* ---- Owners ---- */

/* Fails if it is there already. */
bool catalogue_add_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error);

/* If not, the error says so. */
bool catalogue_has_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error);

/* Drops its indexes too. NO_OWNER is ignored. */
void catalogue_remove_owner(struct catalogue *catalogue, struct owner_id owner);

/* ---- Changes: those of one name take effect in the order of their tickets ---- */

uint64_t catalogue_next_sequence(struct catalogue *catalogue);

/* Takes a ticket for the index. */
void index_commit(struct index *index, bool is_empty);

/* Whether the name has an index or a refusal. If not, the error says so. */
bool catalogue_has(struct catalogue *catalogue, struct owner_id owner, const char *name,
                   struct error *error);

/* Replaces whatever has the index's name. The catalogue takes a reference of its own, unless
 * the index's owner has gone. */
void index_publish(struct index *index);

void catalogue_drop(struct catalogue *catalogue, struct owner_id owner, const char *name,
                    uint64_t sequence);

/* Until the name is published or dropped, finding it fails for this reason. */
bool catalogue_refuse(struct catalogue *catalogue, const char *name, const struct error *reason,
                      struct error *error);

#endif
