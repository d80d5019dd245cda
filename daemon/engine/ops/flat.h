/* The scan of a flat index: kernels/flat/flat.h has its steps. Each op brings its sink. */
#ifndef DAEMON_ENGINE_OPS_FLAT_H
#define DAEMON_ENGINE_OPS_FLAT_H

#include "daemon/engine/exec.h"
#include "daemon/index/flat/flat.h"

/* ---- Preparing an index ---- */

static inline size_t flat_terms_size(const struct tree_shape *shape)
{
    return flat_padded_points(shape) * sizeof(struct point_terms);
}

/* Makes the int8 copy and each point's terms, in launches that other queues can get in between. */
bool flat_quantise(const struct device_tree *tree, cl_command_queue queue, struct error *error);

/* These compile a scan's kernels, with the sink of the k nearest, or those of the other ops. */
bool flat_compile_nearest(const struct compilation *compilation);
bool flat_compile_ranges(const struct compilation *compilation);

/* ---- Searching it ---- */

/* Runs the batch's k nearest, whether each query has a key range or only its group. */
bool flat_run_nearest(struct exec *exec);

/* Takes a step on the index, or on each of its chunks, unless no query wants anything. */
bool flat_pass(struct exec *exec, bool (*step)(struct exec *exec));

/* For such a step: gives a sink every point that may be in each query's key range. That is a kernel
 * that starts with FLAT_ARGUMENTS, which this fills in. */
bool flat_scan_ranges(const struct exec *exec, struct kernel_call sink);

#endif
