/* Everything that the sessions of all loops share. Knows no sockets and no OpenCL. */
#ifndef DAEMON_SERVICE_SERVICE_H
#define DAEMON_SERVICE_SERVICE_H

#include <stdalign.h>

#include "daemon/service/feed.h"
#include "daemon/service/fitter.h"

#define CACHE_LINE 64

struct service_options {
    uint64_t device_memory; /* for indexes, in bytes */
    uint32_t max_indexes;
    uint32_t max_frame;
    uint64_t max_backlog; /* of one client, in bytes */
    uint64_t busy_poll;   /* how long a thread looks for more work before it sleeps, in ns */
    bool coalesce;
};

/* docs/daemon.md explains each. */
#define COUNTERS(X)     \
    X(connections)      \
    X(open_requests)    \
    X(requests)         \
    X(failed_requests)  \
    X(queries)          \
    X(batches)          \
    X(batched_requests) \
    X(device_microseconds)

struct counters {
#define X(name) _Atomic uint64_t name;
    COUNTERS(X)
#undef X
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it parts readers from writers */
struct service {
    /* Every request reads these, so they share no cache line with what is often written. */
    struct service_options options;
    struct engine *engine;
    uint64_t (*now)(void); /* the clock, in nanoseconds */
    uint64_t started;
    struct pool *builders, *janitor;
    struct runner *runners[ENGINE_SLOTS];

    alignas(CACHE_LINE) struct counters counters;
    struct catalogue catalogue;
    struct feed feed;
    struct fitter fitter;
};

/* Starts its threads. The engine is borrowed. */
struct service *service_create(struct engine *engine, uint64_t (*now)(void),
                               const struct service_options *options, struct error *error);

/* Every session must be closed, and every task home. NULL is ignored. */
void service_destroy(struct service *service);

struct frame *service_welcome(const struct service *service, uint64_t id);
struct frame *service_statistics(struct service *service, uint64_t id);

#endif
