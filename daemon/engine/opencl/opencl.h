/* The OpenCL 1.2 API, and its failures as errors. */
#ifndef DAEMON_ENGINE_OPENCL_OPENCL_H
#define DAEMON_ENGINE_OPENCL_OPENCL_H

#include "base/error.h"
#include "kernels/kernel.h"

void opencl_explain(cl_int status, const char *doing, struct error *error);

/* Whether the call succeeded. If not, the error says that it failed while `doing` something. */
static inline bool opencl_ok(cl_int status, const char *doing, struct error *error)
{
    if (status != CL_SUCCESS)
        opencl_explain(status, doing, error);
    return status == CL_SUCCESS;
}

/* Makes host memory that copies to and from the device run fastest with. It must be unpinned even
 * after a failure, and the queue then finished. */
cl_int opencl_pin(cl_context context, cl_command_queue queue, size_t size, cl_mem *buffer,
                  void **bytes);
void opencl_unpin(cl_command_queue queue, cl_mem buffer, void *bytes);

/* Drivers allocate lazily. This makes a full device fail now, and not at a query. */
cl_int opencl_claim(cl_context context, cl_command_queue queue, size_t size, cl_mem *buffer);

/* Claims each of the buffers that is NULL and has a size. */
cl_int opencl_claim_all(cl_context context, cl_command_queue queue, const size_t *sizes,
                        cl_mem *buffers, int count);

/* NULL is ignored. */
static inline void opencl_release(cl_mem buffer)
{
    if (buffer != NULL)
        clReleaseMemObject(buffer);
}

#endif
