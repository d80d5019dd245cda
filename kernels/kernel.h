/* The kernels as the host knows them. embed.py writes one of these objects for each file and each
 * kernel, and declares them in kernels/embedded.h. */
#ifndef KERNELS_KERNEL_H
#define KERNELS_KERNEL_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>
#include <stddef.h>

#include "kernels/layout.h"

/* In place of a parameter's size: its member is a size_t, the bytes of local memory to give it. */
#define LOCAL_MEMORY 0

/* A member of the kernel's `struct NAME_args`. */
struct parameter {
    size_t offset, size;
};

/* Kernels of one name, such as a GPU's and a CPU's, share theirs. */
struct signature {
    const char *name;
    unsigned parameter_count;
    const struct parameter *parameters;
};

#define MAX_KERNELS 5

struct source {
    const char *text;
    const struct signature *kernels[MAX_KERNELS]; /* and then NULLs */
    bool uses_subgroups;
};

/* A kernel with its arguments, for a launch. */
struct kernel_call {
    const struct signature *kernel;
    void *arguments;
    unsigned build; /* which one, if the op compiled this kernel several times */
};

/* As in CALL(prefix_sum, .values = buffer, .count = 5). An argument that is left out is 0 or null.
 */
#define CALL(name, ...) CALL_BUILD(0, name, __VA_ARGS__)
#define CALL_BUILD(build, name, ...) \
    ((struct kernel_call){&name##_kernel, &(struct name##_args){__VA_ARGS__}, build})

#endif
