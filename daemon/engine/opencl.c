#include "daemon/engine/opencl.h"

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
