/* The core: the catalogue, the scheduler and their threads, which all event loops share. It takes
 * requests as plain specs and writes results to sinks, and knows no socket, wire format or OpenCL.
 */
#ifndef DAEMON_CORE_CORE_H
#define DAEMON_CORE_CORE_H

#include "daemon/core/scheduler/compile_queue.h"
#include "daemon/core/scheduler/work_queue.h"
#include "daemon/core/task.h"
#include "daemon/store/store.h"

/* The settings that are fixed at the start. */
struct core_options {
    unsigned loops;
    uint64_t busy_poll; /* how long a thread looks for more work before it sleeps, in ns */
    bool coalesce;
    struct health_options health;
};

/* The limits, which a reload may change. docs/configuration.md explains them. */
struct limits {
    uint64_t device_memory; /* 0 leaves it to the device */
    uint64_t host_memory;
    uint64_t max_indexes;
    uint64_t max_uploads, max_client_uploads;
    uint64_t max_connections;
    uint64_t max_frame;
    uint64_t max_queue, max_client_queue;
    uint64_t max_work, max_client_work;
    /* In nanoseconds, and 0 is never. */
    uint64_t hello_timeout, stall_timeout, idle_timeout, drain_timeout;
    uint64_t slow_request;
};

/* What all clients together hold now, of the things that have a limit. */
struct core_load {
    _Atomic uint64_t connections, uploads;
    _Atomic uint64_t queued, work; /* as of each loop's last flush */
    _Atomic uint64_t arriving;     /* the buffers of large frames */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it prevents false sharing */
struct core {
    /* Every request reads these, so they share no cache line with what is often written. */
    struct core_options options;
    struct engine *engine;
    struct store *store;   /* or NULL */
    uint64_t (*now)(void); /* the clock, in nanoseconds */
    uint64_t started;
    struct pool *builders;
    struct pool *reaper; /* frees indexes, uploads and regions, which takes a loop too long */
    /* One thread makes every change to a name, in the store and then in the catalogue, so the two
     * always agree. */
    struct pool *commit_thread;
    struct device_worker *workers[MAX_DEVICES * ENGINE_SLOTS];

    alignas(CACHE_LINE) struct core_load load;
    struct regions regions;
    alignas(CACHE_LINE) struct device_monitor monitor;
    struct catalogue catalogue;
    struct work_queue queue;
    struct compile_queue compiler;
    struct counters thread_counters[]; /* each worker's, and then each loop's */
};

/* Starts the threads. The engine and any store are borrowed. There is no room for an index until
 * core_limit(). */
struct core *core_create(struct engine *engine, struct store *store, uint64_t (*now)(void),
                         const struct core_options *options, struct error *error);

/* No task may be left. NULL is ignored. */
void core_destroy(struct core *core);

/* Applies the limits on indexes and their memory. The others are for each loop to enforce. */
void core_limit(struct core *core, const struct limits *limits);

static inline unsigned core_worker_count(const struct core *core)
{
    return core->engine->device_count * ENGINE_SLOTS;
}

/* Adds up every thread's counters. */
void core_read_counters(const struct core *core, struct counters *total);

#endif
