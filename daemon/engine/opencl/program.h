/* The program cache: compiled programs, shared among those who need them, and kept for a while
 * after that. Any thread may get and launch them. */
#ifndef DAEMON_ENGINE_OPENCL_PROGRAM_H
#define DAEMON_ENGINE_OPENCL_PROGRAM_H

#include "daemon/engine/opencl/device.h"

#define MAX_DEFINES 320
#define MAX_PROGRAMS 16

/* References to programs of one device. Zeroed is empty. One thread at a time may change it. */
struct program_set {
    struct program_cache *cache;
    unsigned count;
    struct device_program *programs[MAX_PROGRAMS];
};

struct program_cache *program_cache_create(void);
void program_cache_destroy(struct program_cache *cache);

/* How many programs the cache has evicted so far. */
uint64_t program_cache_evictions(const struct program_cache *cache);

/* Compiles on first use, which holds up only those who want the same program. `source` is static.
 * The result lasts until the set is released, which it must be even after a failure. */
struct device_program *program_get(struct program_set *set, struct device *device,
                                   const struct source *source, const char *defines,
                                   struct error *error);

/* Empties the set. The programs of the last few sets stay compiled, for an index of the same
 * kind. */
void program_set_release(struct program_set *set);

/* A hash of all that decides what program_get() would make. */
uint64_t program_key(const struct device *device, const struct source *source, const char *defines);

/* Enqueues one of the program's kernels. It waits only for the same kernel's last launch, on a
 * device that allows no overlap. */
bool program_launch(struct device_program *program, cl_command_queue queue, struct kernel_call call,
                    size_t groups, size_t group_size, struct error *error);

#endif
