/* Everything that the sessions of all loops share. Knows no sockets and no OpenCL. */
#ifndef DAEMON_CORE_CORE_H
#define DAEMON_CORE_CORE_H

#include "daemon/core/counters.h"
#include "daemon/core/scheduler/compile_queue.h"
#include "daemon/core/scheduler/work_queue.h"
#include "daemon/server/access.h"
#include "daemon/store/store.h"

/* Fixed at the start. */
struct core_options {
    unsigned loops;
    uint64_t busy_poll; /* how long a thread looks for more work before it sleeps, in ns */
    bool coalesce;
    struct health_options health;
};

/* What all clients have now, of those things that have a limit. */
struct load {
    _Atomic uint64_t connections, uploads;
    _Atomic uint64_t queued, work; /* as of each desk's last flush */
    _Atomic uint64_t arriving;     /* the buffers of large frames */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it parts readers from writers */
struct core {
    /* Every request reads these, so they share no cache line with what is often written. */
    struct core_options options;
    struct engine *engine;
    struct store *store;   /* or NULL */
    uint64_t (*now)(void); /* the clock, in nanoseconds */
    uint64_t started;
    struct pool *builders, *reaper;
    /* Its one thread makes every change to a name, in the store and then in the catalogue, so the
     * two always agree. */
    struct pool *commit_thread;
    struct device_worker *workers[MAX_DEVICES * ENGINE_SLOTS];

    alignas(CACHE_LINE) struct load load;
    alignas(CACHE_LINE) struct device_monitor monitor;
    struct catalogue catalogue;
    struct work_queue queue;
    struct compile_queue compiler;
    struct counters thread_counters[]; /* each worker's, and then each loop's */
};

/* Starts its threads. The engine and any store are borrowed. It has no room for an index until
 * core_limit(). */
struct core *core_create(struct engine *engine, struct store *store, uint64_t (*now)(void),
                         const struct core_options *options, struct error *error);

/* Every session must be closed, and every task home. NULL is ignored. */
void core_destroy(struct core *core);

/* Applies those of the limits that are not each loop's to keep. */
void core_limit(struct core *core, const struct limits *limits);

bool core_supports(const struct core *core, const struct space *space, struct error *error);

static inline unsigned core_worker_count(const struct core *core)
{
    return core->engine->device_count * ENGINE_SLOTS;
}

/* Adds up every thread's. */
void core_read_counters(const struct core *core, struct counters *total);

struct frame *core_statistics(struct core *core, uint64_t id);

#endif
