#include "daemon/engine/opencl/probe.h"

#define WORDS 1024
#define DOING "checking that it answers"

bool probe_init(struct probe *probe, const struct device *device, struct error *error)
{
    cl_int status;
    *probe =
        (struct probe){.queue = clCreateCommandQueue(device->context, device->info.id, 0, &status)};
    if (!opencl_ok(status, DOING, error))
        return false;
    probe->buffer =
        clCreateBuffer(device->context, CL_MEM_READ_WRITE, WORDS * sizeof(cl_uint), NULL, &status);
    return opencl_ok(status, DOING, error);
}

bool probe_run(struct probe *probe, struct error *error)
{
    cl_uint words[WORDS];
    probe->pattern++;
    if (!opencl_ok(clEnqueueFillBuffer(probe->queue, probe->buffer, &probe->pattern,
                                       sizeof probe->pattern, 0, sizeof words, 0, NULL, NULL),
                   DOING, error) ||
        !opencl_ok(clEnqueueReadBuffer(probe->queue, probe->buffer, CL_TRUE, 0, sizeof words, words,
                                       0, NULL, NULL),
                   DOING, error))
        return false;
    for (size_t i = 0; i < WORDS; i++) {
        if (words[i] != probe->pattern)
            return FAIL(error, ERROR_DEVICE, "the device did not return what was written to it");
    }
    return true;
}

void probe_clear(struct probe *probe)
{
    opencl_release(probe->buffer);
    if (probe->queue != NULL)
        clReleaseCommandQueue(probe->queue);
}
