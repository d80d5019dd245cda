/* Compiled kernels, shared among those who need them, and kept for a while after that. Any thread
 * may get and launch them. */
#ifndef DAEMON_ENGINE_OPENCL_PROGRAM_H
#define DAEMON_ENGINE_OPENCL_PROGRAM_H

#include "daemon/engine/opencl/device.h"

#define MAX_KERNELS 5

struct source {
    const char *text;
    const char *kernels[MAX_KERNELS];
    bool has_lanes; /* it includes kernels/lib/subgroup.h */
};

struct argument {
    size_t size;
    const void *value;
};

/* A number or a cl_mem. */
#define ARGUMENT(lvalue) ((struct argument){sizeof(__typeof__(lvalue)), &(lvalue)})

#define LOCAL_MEMORY(size) ((struct argument){size, NULL})

/* A list of them, for a launch. */
#define ARGUMENTS(...) ((const struct argument[]){__VA_ARGS__, {0}})
#define NO_ARGUMENTS ((const struct argument[]){{0}})
#define MAX_ARGUMENTS 32

static inline void arguments_append(struct argument list[MAX_ARGUMENTS],
                                    const struct argument *more)
{
    while (list->size > 0)
        list++;
    while (more->size > 0)
        *list++ = *more++;
}

struct launch {
    unsigned kernel;
    size_t groups, group_size;
    const struct argument *arguments; /* ended by a zeroed one */
};

#define MAX_PROGRAMS 16

/* References to programs of one device. Zeroed is empty. One thread at a time may change it. */
struct program_set {
    struct program_cache *cache;
    unsigned count;
    struct program *programs[MAX_PROGRAMS];
};

struct program_cache *program_cache_create(void);
void program_cache_destroy(struct program_cache *cache);

/* How many programs it has let go so far. */
uint64_t program_cache_evictions(const struct program_cache *cache);

/* Compiles on first use, which holds up only those who want the same program. `source` is static.
 * The result lasts until the set is released, which it must be even after a failure. */
struct program *program_get(struct program_set *set, struct device *device,
                            const struct source *source, const char *defines, struct error *error);

/* Empties it. The programs of the last few sets stay compiled, for an index of the same kind. */
void program_set_release(struct program_set *set);

/* A hash of all that decides what program_get() would make. */
uint64_t program_key(const struct device *device, const struct source *source, const char *defines);

/* The number of one of its source's kernels, for a launch. */
unsigned program_kernel(const struct program *program, const char *name);

/* Enqueues. It waits only for the same kernel's last launch, on a device that allows no overlap. */
bool program_launch(struct program *program, cl_command_queue queue, const struct launch *launch,
                    struct error *error);

#endif
