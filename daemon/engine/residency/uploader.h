/* Carries chunks from the host to a device.
 *
 * A device reads pinned memory ten times faster than any other, but one core cannot fill that as
 * fast. So several hands share a load, each through two pinned buffers: it fills one while the
 * device reads the other. */
#ifndef DAEMON_ENGINE_RESIDENCY_UPLOADER_H
#define DAEMON_ENGINE_RESIDENCY_UPLOADER_H

#include "base/pool.h"
#include "daemon/engine/residency/device_tree.h"
#include "daemon/index/kdtree/chunk.h"

/* A device has this many, so that one copies while another starts or ends its load. */
#define UPLOADERS 2

/* It borrows the device, and a counter to which it adds the bytes that it carries. */
struct uploader *uploader_create(struct device *device, _Atomic uint64_t *copied,
                                 struct error *error);

/* NULL is ignored. */
void uploader_destroy(struct uploader *uploader);

/* Runs jobs one at a time, in order, on its own thread. */
void uploader_submit(struct uploader *uploader, struct job *job);

/* For such a job: puts the chunk into a berth. The device is done with both on return, even after
 * a failure. */
bool uploader_copy(struct uploader *uploader, const struct chunk *chunk, struct device_tree *entry,
                   struct error *error);

#endif
