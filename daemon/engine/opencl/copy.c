#include "daemon/engine/opencl/copy.h"

#include <sys/param.h>

#include "base/pool.h"
#include "base/resources.h"

#define COPYING "copying an index"
/* A driver makes one such copy at a time, so batches get their turn between blocks. */
#define BLOCK_SIZE ((size_t)8 << 20)

static bool copy_array(cl_command_queue queue, enum copy_direction direction, struct copy copy,
                       const atomic_bool *cancel, struct error *error)
{
    if (direction == TO_HOST)
        pages_populate(copy.bytes, copy.size);
    cl_int status = CL_SUCCESS;
    for (size_t at = 0; status == CL_SUCCESS && at < copy.size; at += BLOCK_SIZE) {
        if (is_cancelled(cancel))
            return FAIL(error, ERROR_CANCELLED, "the copy was cancelled");
        size_t size = MIN(copy.size - at, BLOCK_SIZE);
        char *bytes = (char *)copy.bytes + at;
        status =
            direction == TO_HOST
                ? clEnqueueReadBuffer(queue, copy.buffer, CL_TRUE, at, size, bytes, 0, NULL, NULL)
                : clEnqueueWriteBuffer(queue, copy.buffer, CL_TRUE, at, size, bytes, 0, NULL, NULL);
    }
    return opencl_ok(status, COPYING, error);
}

bool copy_arrays(const struct device *device, enum copy_direction direction,
                 const struct copy *copies, size_t count, const atomic_bool *cancel,
                 struct error *error)
{
    if (count == 0)
        return true;
    cl_int status;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    if (!opencl_ok(status, COPYING, error))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = copy_array(queue, direction, copies[i], cancel, error);
    status = clFinish(queue); /* a write may return before the device has its bytes */
    clReleaseCommandQueue(queue);
    return ok && opencl_ok(status, COPYING, error);
}
