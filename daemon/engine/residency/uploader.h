/* Carries chunks from the host to a device.
 *
 * A device reads pinned memory ten times faster than any other, but one core cannot fill that as
 * fast. So several hands share a load, each through two pinned buffers: it fills one while the
 * device reads the other. */
#ifndef DAEMON_ENGINE_RESIDENCY_UPLOADER_H
#define DAEMON_ENGINE_RESIDENCY_UPLOADER_H

#include "base/pool.h"
#include "daemon/engine/residency/device_tree.h"
#include "daemon/index/chunk.h"

/* A device has this many, so that one copies while another starts or ends its load. */
#define PORTERS 2

/* It borrows the device, and a counter to which it adds the bytes that it carries. */
struct porter *porter_create(struct device *device, _Atomic uint64_t *carried, struct error *error);

/* NULL is ignored. */
void porter_destroy(struct porter *porter);

/* Runs jobs one at a time, in order, on its own thread. */
void porter_submit(struct porter *porter, struct job *job);

/* For such a job: puts the chunk into a berth. The device is done with both on return, even after
 * a failure. */
bool porter_carry(struct porter *porter, const struct chunk *chunk, struct resident *berth,
                  struct error *error);

#endif
