#include "daemon/engine/opencl/opencl.h"

static const char *status_name(cl_int status)
{
    switch (status) {
#define NAME(status) \
    case status:     \
        return #status
        NAME(CL_DEVICE_NOT_AVAILABLE);
        NAME(CL_COMPILER_NOT_AVAILABLE);
        NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAME(CL_OUT_OF_RESOURCES);
        NAME(CL_OUT_OF_HOST_MEMORY);
        NAME(CL_BUILD_PROGRAM_FAILURE);
        NAME(CL_MAP_FAILURE);
        NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        NAME(CL_INVALID_COMMAND_QUEUE);
        NAME(CL_INVALID_WORK_GROUP_SIZE);
        NAME(CL_INVALID_BUFFER_SIZE);
#undef NAME
    default:
        return "OpenCL error";
    }
}

void opencl_explain(cl_int status, const char *doing, struct error *error)
{
    bool full = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
    error_set(error, full ? ERROR_NO_MEMORY : ERROR_DEVICE, "the device %s while %s: %s (%d)",
              full ? "ran out of memory" : "failed", doing, status_name(status), status);
}

cl_int opencl_pin(cl_context context, cl_command_queue queue, size_t size, cl_mem *buffer,
                  void **bytes)
{
    cl_int status;
    *buffer = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, size, NULL, &status);
    if (status == CL_SUCCESS)
        *bytes = clEnqueueMapBuffer(queue, *buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0,
                                    NULL, NULL, &status);
    return status;
}

void opencl_unpin(cl_command_queue queue, cl_mem buffer, void *bytes)
{
    if (bytes != NULL)
        clEnqueueUnmapMemObject(queue, buffer, bytes, 0, NULL, NULL);
    opencl_release(buffer);
}

cl_int opencl_claim(cl_context context, cl_command_queue queue, size_t size, cl_mem *buffer)
{
    cl_int status;
    *buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    return status != CL_SUCCESS
               ? status
               : clEnqueueMigrateMemObjects(queue, 1, buffer,
                                            CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
}

cl_int opencl_claim_all(cl_context context, cl_command_queue queue, const size_t *sizes,
                        cl_mem *buffers, int count)
{
    cl_int status = CL_SUCCESS;
    for (int i = 0; status == CL_SUCCESS && i < count; i++) {
        if (buffers[i] == NULL && sizes[i] > 0)
            status = opencl_claim(context, queue, sizes[i], &buffers[i]);
    }
    return status;
}
