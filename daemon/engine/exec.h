/* The execution of one batch on a device: the state that an op's steps share, and how they launch
 * kernels.
 *
 * A batch has the device for one time slice at a time, which is measured in the bytes that its
 * kernels read. Work of a known size is launched in parts, and a query whose work is not known
 * saves its state and stops. Between two slices the batch's queue is empty, so other batches get
 * in, and its heartbeat may stop it. */
#ifndef DAEMON_ENGINE_EXEC_H
#define DAEMON_ENGINE_EXEC_H

#include "daemon/engine/engine.h"
#include "daemon/engine/residency/resident.h"
#include "daemon/engine/slot.h"

struct exec {
    struct slot *slot;
    struct batch_run *run;
    struct error *error;
    struct chunk_scan *scan; /* if the tree is in chunks, but not within a step on one of them */
    bool downloads;          /* or else the results stay on the device */

    /* Set by exec_begin(). In a step on a chunk, `tree`, `queries` and `order` are that chunk's. */
    const struct resident *resident;
    const struct strategy *strategy;
    const struct tuning *tuning;
    const struct device_tree *tree;
    uint32_t queries;
    cl_mem order; /* the queries' rows, or NULL for the batch's own order */

    uint64_t *step_clock; /* in a step: the time up to which the run's `chunk_time` is counted */
};

/* Answers a slot's batch, which must not be empty, from host memory to host memory. It leaves no
 * work under way even if it fails. Of the run it needs only the heartbeat and what follows that, so
 * a zeroed one will do. */
bool exec_batch(struct slot *slot, const struct resident *resident, struct batch_run *run,
                struct error *error);

/* As exec_batch() without the copies, for a benchmark: the queries are uploaded already. */
bool exec_on_device(struct slot *slot, const struct resident *resident, struct error *error);

/* The two halves of exec_batch(): uploading and sorting the queries, and running their op. */
bool exec_begin(struct exec *exec, const struct resident *resident);
bool exec_op(struct exec *exec);

/* ---- For ops ---- */

static inline cl_mem exec_buffer(const struct exec *exec, enum slot_buffer buffer)
{
    return exec->slot->device[buffer];
}

/* The traces, or NULL. */
static inline cl_mem exec_traces(const struct exec *exec)
{
    return exec->strategy->traced ? exec_buffer(exec, BUF_TRACES) : NULL;
}

/* Launches one of the op's kernels over that many elements. */
bool exec_launch(const struct exec *exec, size_t elements, struct kernel_call call);

/* As exec_launch(), for a kernel that starts with SEARCH_ARGUMENTS, which this fills in. */
bool exec_launch_search(const struct exec *exec, size_t elements, struct kernel_call call);

/* These zero a buffer's first bytes; all that the batch uses of one; and the batch's results. */
bool exec_clear(const struct exec *exec, enum slot_buffer buffer, size_t size);
bool exec_clear_used(const struct exec *exec, enum slot_buffer buffer);
bool exec_clear_results(const struct exec *exec);

/* Waits for the queue. Returns the counters, or NULL. */
const struct round_counters *exec_read_counters(const struct exec *exec);

/* Downloads the batch's results, if that is wanted, and waits for the queue. */
bool exec_download(const struct exec *exec);

/* How many queries it takes to occupy the whole device. */
static inline uint32_t exec_width(const struct exec *exec)
{
    return strategy_width(exec->strategy, &exec->resident->device->info);
}

static inline uint32_t exec_units(const struct exec *exec)
{
    return exec->resident->device->info.units;
}

/* ---- Time slices ---- */

/* The bytes of the next slice. */
double exec_slice(const struct exec *exec);

/* What reading a tile or a node of the tree counts for, in those bytes. */
double exec_read_size(const struct exec *exec);

/* How many reads of that size each of so many subgroups may make in one launch; at least 2, so that
 * one that resumes gets on. */
cl_uint exec_budget(const struct exec *exec, double read_size, double subgroups);

/* Yields, and begins a new slice. */
bool exec_end_slice(const struct exec *exec);

/* Before a launch that reads up to so many bytes: begins a new slice, unless this one has room. */
bool exec_reserve(const struct exec *exec, double bytes);

/* As exec_reserve(), for the next launch of a series that has `left` elements to go, of `each`
 * bytes. Sets how many of them to launch. */
bool exec_reserve_part(const struct exec *exec, cl_uint left, double each, cl_uint *count);

/* Waits for the queue, and then gives the run a heartbeat. */
bool exec_yield(const struct exec *exec);

bool exec_heartbeat(const struct exec *exec);

#endif
