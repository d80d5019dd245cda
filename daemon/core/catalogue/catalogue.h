/* The catalogue: the named indexes, and the memory that they may take. Any thread may use it, but
 * only one at a time may change what a name leads to: the restoring thread, and then the commit
 * thread.
 *
 * Public indexes share one set of names. Each owner has a set of its own, for its temporary
 * indexes, and any thread may remove an owner with all of those. */
#ifndef DAEMON_CORE_CATALOGUE_CATALOGUE_H
#define DAEMON_CORE_CATALOGUE_CATALOGUE_H

#include <pthread.h>

#include "base/pool.h"
#include "daemon/core/scheduler/device_monitor.h"
#include "daemon/core/scheduler/estimates.h"
#include "daemon/core/spec.h"

/* Bytes of memory, on each device and on the host. */
struct reservation {
    uint64_t devices[MAX_DEVICES], host;
};

struct memory_budget {
    struct reservation limit, taken;
};

/* One generation of an index. Its upload or its file fills it in; once published, its data never
 * changes, and it lives until the catalogue and the last search have released it. */
struct index {
    atomic_bool listed; /* its name leads to it; a holder may read this without the lock */
    char name[MAX_NAME + 1];
    struct owner_id owner; /* set only if it is temporary */
    struct dataset data;
    struct placement placement;
    struct device_tree *built; /* between its build on a device and its upload; or NULL */
    struct device_index *device_index;
    struct reservation reservation;

    /* What the batcher has learnt from its batches. */
    struct batch_sizes batch_sizes[MAX_DEVICES];
    struct device_costs costs;
    uint64_t streaming_time; /* of its latest large batch, if that was streamed */

    /* After a compile has failed, no background compile starts before this time. */
    _Atomic uint64_t next_compile_time;

    struct catalogue *catalogue;
    atomic_uint references;
    struct list in_catalogue; /* among its `committed`, and then its or an owner's `indexes` */
    uint64_t sequence;        /* of its commit */
    bool is_empty;            /* it was committed without points */
    bool superseded;          /* a later commit or drop of its name took effect first */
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
    struct list committed; /* indexes that are being built */
    struct list refusals;  /* names whose stored file cannot be served */
    struct catalogue_stats {
        uint64_t indexes, max_indexes, refusals;
        uint64_t temporaries; /* among the indexes */
        struct memory_budget budget;
    } stats;
};

void catalogue_init(struct catalogue *catalogue, const struct device_monitor *monitor,
                    struct pool *reaper);

/* Sets the limits for what comes next, and evicts nothing. */
void catalogue_limit(struct catalogue *catalogue, const struct reservation *memory,
                     uint64_t max_indexes);

/* Forgets every index. */
void catalogue_clear(struct catalogue *catalogue);

struct catalogue_stats catalogue_stats(struct catalogue *catalogue);

/* ---- Memory budgets. Their owner does the locking. ---- */

uint64_t reservation_on_devices(const struct reservation *reservation);

/* The most that a reservation may become, which is never less than it is. */
struct reservation budget_available(const struct memory_budget *budget,
                                    const struct reservation *held);

void budget_change(struct memory_budget *budget, struct reservation *held,
                   const struct reservation *wanted);

/* ---- Indexes ---- */

/* Returns an empty, unpublished index with one reference, or NULL. Copies the name. */
struct index *index_create(struct catalogue *catalogue, const char *name);
void index_release(struct index *index);

static inline struct engine *index_engine(const struct index *index)
{
    return index->catalogue->monitor->engine;
}

/* The devices that would run that op on the index now. If there are none, the op has yet to be
 * compiled, or else all the index's devices are lost. */
device_set index_active_devices(const struct index *index, const struct op *op);

/* Whether those devices have too few cache entries for its chunks. */
bool index_is_streamed(const struct index *index, const struct op *op);

/* ---- Finding ---- */

/* Needs the catalogue's lock. Returns NULL, or an index without a new reference. */
struct index *catalogue_look_up(struct catalogue *catalogue, struct owner_id owner,
                                const char *name);

/* Checks the name. Returns a reference to release, or NULL. */
struct index *catalogue_find(struct catalogue *catalogue, struct owner_id owner, const char *name,
                             struct error *error);

/* Whether the name has an index or a refusal. If not, the error says so. */
bool catalogue_has(struct catalogue *catalogue, struct owner_id owner, const char *name,
                   struct error *error);

/* Visits the public indexes and the owner's, which hide any of the same names. It goes in order of
 * name, with the catalogue locked. */
void catalogue_each(struct catalogue *catalogue, struct owner_id owner,
                    void (*visit)(const struct index *, void *), void *context);

/* ---- Describing ---- */

/* The numbers are public. */
enum placement_kind {
    PLACEMENT_RESIDENT,
    PLACEMENT_REPLICATED,
    PLACEMENT_SPLIT,
    PLACEMENT_STREAMED,
};

/* What a client is told about an index. docs/protocol.md explains the fields. */
struct index_info {
    const char *name;
    uint64_t generation;
    enum dtype dtype;
    enum metric_code metric;
    uint32_t dimensions;
    uint64_t points, rows;
    char *const *columns;
    size_t column_count;
    bool is_labelled, is_temporary;

    /* As it is now, without any devices that have failed. */
    enum placement_kind placement;
    uint32_t devices, chunks;
    uint64_t device_bytes;

    /* Of points. */
    const double *box; /* or NULL */
    const char *coordinate_unit;
    bool is_flat, has_bounds;
    double lowest[MAX_DIMENSIONS], highest[MAX_DIMENSIONS];

    /* Of rows to match. */
    uint32_t gram;
    uint64_t keywords;
    bool ignore_case;
};

/* The description borrows from the index. */
void index_describe(const struct index *index, struct index_info *info);

/* For the log: "1000 x 3 f32, generation 0123456789abcdef". */
struct index_summary {
    char text[80];
};

struct index_summary index_summary(const struct index *index);

/* ---- Owners ---- */

/* Fails if the owner is there already. */
bool catalogue_add_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error);

/* Whether the owner is there. If not, the error says so. */
bool catalogue_has_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error);

/* Drops the owner's indexes too. NO_OWNER is ignored. */
void catalogue_remove_owner(struct catalogue *catalogue, struct owner_id owner);

/* ---- Changes. Those of one name take effect in the order of their sequence numbers. ---- */

uint64_t catalogue_next_sequence(struct catalogue *catalogue);

/* Gives the index its sequence number. */
void index_commit(struct index *index, bool is_empty);

/* Replaces whatever has the index's name. The catalogue takes a reference of its own, unless the
 * index's owner has gone. */
void index_publish(struct index *index);

void catalogue_drop(struct catalogue *catalogue, struct owner_id owner, const char *name,
                    uint64_t sequence);

/* Until the name is published or dropped, finding it fails for this reason. */
bool catalogue_refuse(struct catalogue *catalogue, const char *name, const struct error *reason,
                      struct error *error);

#endif
