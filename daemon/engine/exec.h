/* One batch's way through a device: the steps' shared state, and how they launch their kernels.
 *
 * A batch has the device for one time slice at a time, which is measured in the bytes that its
 * kernels read. Work of a known size is launched in parts, and a query whose work is not known
 * stops at a bookmark. Between two slices the batch's queue is empty, so other batches get in, and
 * its heartbeat may stop it. */
#ifndef DAEMON_ENGINE_EXEC_H
#define DAEMON_ENGINE_EXEC_H

#include "daemon/engine/opencl/program.h"
#include "daemon/engine/residency/device_tree.h"
#include "daemon/engine/run.h"
#include "daemon/engine/slot.h"

struct device_corpus;

struct exec {
    struct slot *slot;
    const struct device_tree *resident;
    const struct device_corpus *shelf; /* in its place, for matches */
    const struct strategy *strategy;
    struct batch_run *run;
    struct error *error;
    struct chunk_scan *journey; /* if the tree is in chunks; the resident is then their map */

    /* Set as it is routed. On a visit to a chunk, they are only of the queries that need that. */
    uint32_t queries;
    cl_mem order;           /* their rows, or NULL for the batch's own order */
    const struct kit *kits; /* by op */
    uint64_t *visit_clock;  /* on a visit: the time up to which the run's `visiting` is counted */
};

/* Launches a kernel over that many elements. */
bool exec_launch(const struct exec *exec, const struct tool *tool, size_t elements,
                 const struct argument *arguments);

/* The same, for one whose own arguments follow SEARCH_ARGUMENTS. */
bool exec_launch_search(const struct exec *exec, const struct tool *tool, size_t elements,
                        const struct argument *own);

/* The same, at each depth that the batch needs. Each takes the queries whose k suits it, so that a
 * large k slows no small one. */
bool exec_launch_k_classes(const struct exec *exec, const struct tool tools[MAX_K_CLASSES],
                           size_t queries, const struct argument *own);

/* Downloads the batch's results, and waits for them. */
bool exec_download(const struct exec *exec);

/* ---- Time slices ---- */

/* The bytes of the next one. */
double exec_slice(const struct exec *exec);

/* What reading a tile or a node of the tree counts for, in those bytes. */
double exec_read_size(const struct exec *exec);

/* How many reads of that size each of so many teams may make in one launch; at least 2, so that one
 * that resumes gets on. */
cl_uint exec_budget(const struct exec *exec, double read_size, double teams);

/* Yields, and begins a new slice. */
bool exec_end_slice(const struct exec *exec);

/* Before a launch that reads up to so many bytes. Begins a new slice, unless this one has room. */
bool exec_reserve(const struct exec *exec, double bytes);

/* The same, for the next launch of a series that has `left` elements to go, each of that many
 * bytes. Sets how many of them to launch. */
bool exec_reserve_part(const struct exec *exec, cl_uint left, double each, cl_uint *count);

/* Waits for the queue, and then gives the run a heartbeat. */
bool exec_yield(const struct exec *exec);

/* The heartbeat alone. */
bool exec_heartbeat(const struct exec *exec);

#endif
