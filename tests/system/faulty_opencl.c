/* Preloaded into a daemon, so that a test can hold or break its device, and count what is left on
 * it. The file that KNND_TEST_CONTROLS names holds the controls; device.py is their other side. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

static struct {
    atomic_int hold;      /* clFinish() waits while this is set */
    atomic_int hold_once; /* but not if another is waiting already */
    atomic_int held;      /* how many are */
    atomic_int countdown; /* if above 0, the call that takes it to 0 fails */
    atomic_int dead;      /* every call fails */
    atomic_int sick;      /* likewise, but for the probe's */
    atomic_int delay;     /* microseconds that clFinish() takes longer, but for the probe */
    atomic_int frozen;    /* every call waits */
    atomic_int victim;    /* if above 0, all that goes only for the device before that number */
    atomic_int hide_f64;
    atomic_int largest;  /* if above 0, the most bytes in a buffer */
    atomic_int objects;  /* buffers and queues */
    atomic_int fixtures; /* contexts, programs and kernels, which last as long as the daemon */
    atomic_int watch;    /* count overlaps; only while one kernel is all that is launched */
    atomic_int overlaps;
} * controls;

__attribute__((constructor)) static void map_controls(void)
{
    const char *path = getenv("KNND_TEST_CONTROLS");
    int fd = path != NULL ? open(path, O_RDWR) : -1;
    controls = mmap(NULL, sizeof *controls, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (controls == MAP_FAILED)
        abort();
    close(fd);
}

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* The probe comes when it will, so it must not take a call's turn to fail. */
static bool is_probe(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return strcmp(name, "knnd-probe") == 0;
}

/* The daemon makes one for each device, in order. */
static cl_context contexts[16];
static unsigned context_count;

static bool is_victim(cl_context context)
{
    int victim = controls->victim;
    return victim == 0 || context == contexts[victim - 1];
}

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression) */
#define CONTEXT_OF(name, type, function, what)                        \
    static cl_context name(type object)                               \
    {                                                                 \
        cl_context context = NULL;                                    \
        REAL(function)(object, what, sizeof context, &context, NULL); \
        return context;                                               \
    }
CONTEXT_OF(of_queue, cl_command_queue, clGetCommandQueueInfo, CL_QUEUE_CONTEXT)
CONTEXT_OF(of_program, cl_program, clGetProgramInfo, CL_PROGRAM_CONTEXT)
CONTEXT_OF(of_kernel, cl_kernel, clGetKernelInfo, CL_KERNEL_CONTEXT)
/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */

static bool fails(cl_context context)
{
    if (!is_victim(context))
        return false;
    while (controls->frozen)
        usleep(1000);
    return controls->dead || (controls->sick && !is_probe()) ||
           (controls->countdown > 0 && !is_probe() && --controls->countdown == 0);
}

static void *count(void *object)
{
    controls->objects += object != NULL;
    return object;
}

static void *count_fixture(void *object)
{
    controls->fixtures += object != NULL;
    return object;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status)
{
    *status = CL_DEVICE_NOT_AVAILABLE;
    if (fails(NULL))
        return NULL;
    cl_context context = REAL(clCreateContext)(properties, count, devices, notify, data, status);
    contexts[context_count++ % (sizeof contexts / sizeof(cl_context))] = context;
    return count_fixture(context);
}

cl_int clReleaseContext(cl_context context)
{
    controls->fixtures--;
    return REAL(clReleaseContext)(context);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *sizes, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(context) ? NULL
                          : count_fixture(REAL(clCreateProgramWithSource)(context, count, texts,
                                                                          sizes, status));
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries,
                                     cl_int *statuses, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(context) ? NULL
                          : count_fixture(REAL(clCreateProgramWithBinary)(
                                context, count, devices, sizes, binaries, statuses, status));
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    return fails(of_program(program))
               ? CL_BUILD_PROGRAM_FAILURE
               : REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clReleaseProgram(cl_program program)
{
    controls->fixtures--;
    return REAL(clReleaseProgram)(program);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(of_program(program)) ? NULL
                                      : count_fixture(REAL(clCreateKernel)(program, name, status));
}

cl_int clReleaseKernel(cl_kernel kernel)
{
    controls->fixtures--;
    return REAL(clReleaseKernel)(kernel);
}

/* One loop sets every argument of every launch, so the second stands for the rest. */
cl_int clSetKernelArg(cl_kernel kernel, cl_uint place, size_t size, const void *value)
{
    return place == 1 && fails(of_kernel(kernel))
               ? CL_OUT_OF_RESOURCES
               : REAL(clSetKernelArg)(kernel, place, size, value);
}

cl_int clFinish(cl_command_queue queue)
{
    if (!is_victim(of_queue(queue)))
        return REAL(clFinish)(queue);
    bool passes = controls->held++ > 0 && controls->hold_once;
    while (controls->hold && !passes)
        usleep(1000);
    controls->held--;
    if (controls->delay > 0 && !is_probe())
        usleep((unsigned)controls->delay);
    cl_int status = REAL(clFinish)(queue);
    return fails(of_queue(queue)) ? CL_OUT_OF_RESOURCES : status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                      cl_int *status)
{
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (controls->largest > 0 && size > (size_t)controls->largest)
        return NULL;
    return fails(context) ? NULL : count(REAL(clCreateBuffer)(context, flags, size, host, status));
}

cl_int clReleaseMemObject(cl_mem buffer)
{
    controls->objects--;
    return REAL(clReleaseMemObject)(buffer);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(context) ? NULL
                          : count(REAL(clCreateCommandQueue)(context, device, properties, status));
}

cl_int clReleaseCommandQueue(cl_command_queue queue)
{
    controls->objects--;
    return REAL(clReleaseCommandQueue)(queue);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void *from, cl_uint waits, const cl_event *after,
                            cl_event *event)
{
    return fails(of_queue(queue)) ? CL_OUT_OF_RESOURCES
                                  : REAL(clEnqueueWriteBuffer)(queue, buffer, blocking, offset,
                                                               size, from, waits, after, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void *to, cl_uint waits, const cl_event *after,
                           cl_event *event)
{
    return fails(of_queue(queue)) ? CL_OUT_OF_RESOURCES
                                  : REAL(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size,
                                                              to, waits, after, event);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                           size_t pattern_size, size_t offset, size_t size, cl_uint waits,
                           const cl_event *after, cl_event *event)
{
    return fails(of_queue(queue)) ? CL_OUT_OF_RESOURCES
                                  : REAL(clEnqueueFillBuffer)(queue, buffer, pattern, pattern_size,
                                                              offset, size, waits, after, event);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                         cl_map_flags flags, size_t offset, size_t size, cl_uint waits,
                         const cl_event *after, cl_event *event, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(of_queue(queue)) ? NULL
                                  : REAL(clEnqueueMapBuffer)(queue, buffer, blocking, flags, offset,
                                                             size, waits, after, event, status);
}

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count, const cl_mem *buffers,
                                  cl_mem_migration_flags flags, cl_uint waits,
                                  const cl_event *after, cl_event *event)
{
    return fails(of_queue(queue)) ? CL_OUT_OF_RESOURCES
                                  : REAL(clEnqueueMigrateMemObjects)(queue, count, buffers, flags,
                                                                     waits, after, event);
}

static cl_int launch_watched(cl_command_queue queue, cl_kernel kernel, const size_t *items,
                             const size_t *group, cl_event *event)
{
    static cl_event latest;
    if (latest != NULL) {
        cl_int state;
        clGetEventInfo(latest, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        controls->overlaps += state != CL_COMPLETE;
        clReleaseEvent(latest);
    }
    cl_int status =
        REAL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, items, group, 0, NULL, &latest);
    if (event != NULL)
        clRetainEvent(*event = latest);
    return status;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t *offset, const size_t *items, const size_t *group,
                              cl_uint waits, const cl_event *after, cl_event *event)
{
    if (controls->watch)
        return launch_watched(queue, kernel, items, group, event);
    return fails(of_queue(queue)) ? CL_OUT_OF_RESOURCES
                                  : REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, items,
                                                                 group, waits, after, event);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t size, void *value,
                       size_t *got)
{
    cl_int status = REAL(clGetDeviceInfo)(device, what, size, value, got);
    if (what == CL_DEVICE_DOUBLE_FP_CONFIG && controls->hide_f64 && value != NULL)
        *(cl_device_fp_config *)value = 0;
    if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE && controls->largest > 0 && value != NULL)
        *(cl_ulong *)value = (cl_ulong)controls->largest;
    return status;
}
