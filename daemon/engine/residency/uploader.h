/* An uploader copies chunks from the host to a device.
 *
 * A device reads pinned memory ten times faster than any other, but one core cannot fill that as
 * fast. So several workers share a chunk, each through two pinned staging buffers: it fills one
 * while the device reads the other. */
#ifndef DAEMON_ENGINE_RESIDENCY_UPLOADER_H
#define DAEMON_ENGINE_RESIDENCY_UPLOADER_H

#include "base/pool.h"
#include "daemon/engine/residency/resident.h"
#include "daemon/index/kdtree/chunk.h"

/* A device has this many, so that one copies while another starts or ends its chunk. */
#define UPLOADERS 2

/* It borrows the device, and a counter to which it adds the bytes that it copies. */
struct uploader *uploader_create(struct device *device, _Atomic uint64_t *copied,
                                 struct error *error);

/* NULL is ignored. */
void uploader_destroy(struct uploader *uploader);

/* Runs jobs one at a time, in order, on its own thread. */
void uploader_submit(struct uploader *uploader, struct job *job);

/* For such a job: copies the chunk into a cache's entry. The device is done with both on return,
 * even after a failure. */
bool uploader_copy(struct uploader *uploader, const struct chunk *chunk, struct device_tree *entry,
                   struct error *error);

#endif
