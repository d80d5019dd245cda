/* Builds a k-d tree on a device. It has the same bytes as the host's build of those points.
 *
 * The work goes in short time slices, with an empty queue between them, so that batches get in. */
#ifndef DAEMON_ENGINE_RESIDENCY_BUILDER_H
#define DAEMON_ENGINE_RESIDENCY_BUILDER_H

#include "daemon/engine/residency/resident.h"

/* The device memory that a build takes besides its tree; or 0 if the host should build that tree.
 */
uint64_t builder_scratch_size(const struct device_info *device, const struct strategy *strategy,
                              const struct tree_shape *shape);

/* Compiles the kernels, and copies the points to the device. There must be points, and they are
 * not borrowed. Setting `cancel`, which may be NULL and is borrowed, makes the build fail soon. */
struct builder *builder_create(struct target target, const struct points *points, bool rotated,
                               const atomic_bool *cancel, struct error *error);

/* Builds the tree, and frees the builder. NULL is passed on. */
struct device_tree *builder_finish(struct builder *self);

/* For the op's compile(). */
bool builder_compile(const struct compilation *compilation);

#endif
