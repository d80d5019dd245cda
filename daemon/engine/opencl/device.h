/* Finding, choosing, opening and probing an OpenCL device. */
#ifndef DAEMON_ENGINE_OPENCL_DEVICE_H
#define DAEMON_ENGINE_OPENCL_DEVICE_H

#include <stdint.h>

#include "daemon/engine/opencl/opencl.h"

#define MAX_LISTED_DEVICES 64

struct device_info {
    cl_platform_id platform;
    cl_device_id id;
    unsigned number; /* in device_enumerate() */
    char name[256];
    char platform_name[256];
    char driver_version[256], platform_version[256];
    bool gpu;
    bool shares_host_memory;
    uint64_t pci_address; /* 0 if the driver does not tell */
    bool has_f64;
    bool has_denormals;    /* in float32; float64 always has them */
    bool has_ptx;          /* the warp instructions of kernels/lib/subgroup.h */
    bool no_overlap;       /* a kernel must end before it is launched again */
    bool fragile_barriers; /* those of subgroup.h, which then must not be optimised */
    bool keeps_binaries;   /* the driver does, better than the disk cache could */
    unsigned twin; /* if not 0, it would otherwise share its kernels with an earlier device */
    uint32_t units;
    uint64_t memory, largest_buffer, local_memory;
};

struct device {
    struct device_info info;
    cl_context context;
    struct program_cache *programs;
};

/* Lists the devices of every platform once, in the order that numbers them. Having none is an error
 * that says what to install, and returns 0. Call it before starting any thread. */
unsigned device_enumerate(struct device_info found[MAX_LISTED_DEVICES], struct error *error);

/* Whether the text is "auto", "gpu", "cpu" or a number. */
bool device_choice_is_valid(const char *choice);

/* A GPU with memory of its own beats one built into the processor, and that beats a CPU. */
static inline int device_rank(const struct device_info *info)
{
    return info->gpu ? 1 + !info->shares_host_memory : 0;
}

/* Whether it rounds as the host does, in both types, and so can do the host's work on points. */
static inline bool device_matches_host(const struct device_info *info)
{
    return info->has_f64 && info->has_denormals;
}

/* Lists each device that any of the choices names, once, by rank. "gpu" and "cpu" name all of that
 * kind, each through its best driver. "auto" is "gpu", and one other device if that has float64 or
 * denormals that the GPUs lack, or there are none. Returns 0 if a choice names nothing. */
unsigned device_choose(const char *const *choices, unsigned count,
                       struct device_info chosen[MAX_LISTED_DEVICES], struct error *error);

struct device *device_create(const struct device_info *info, struct error *error);

/* Chooses and creates the first device of one choice. */
struct device *device_open(const char *choice, struct error *error);

/* Everything made on the device must be gone first. NULL is ignored. */
void device_close(struct device *device);

/* A probe is the least work that shows a device to be alive. It has a queue of its own, and needs
 * no compiler. */

struct probe {
    cl_command_queue queue;
    cl_mem buffer;
    cl_uint pattern;
};

/* It must be cleared even if this fails. */
bool probe_init(struct probe *probe, const struct device *device, struct error *error);

/* Blocks. One thread at a time may use a probe. */
bool probe_run(struct probe *probe, struct error *error);

void probe_clear(struct probe *probe);

#endif
