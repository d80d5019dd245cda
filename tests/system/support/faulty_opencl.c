/* Preloaded into a daemon, so that a test can hold or break its device, and count what is left on
 * it. The file that KNND_TEST_CONTROLS names holds the controls; faults.py is their other side. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

enum symptom {
    WRONG = 1, /* it is not launched at all */
    CRASH,
    EXIT,
    HANG,
    FAULT, /* a device's error */
    ABORT,
};

static struct {
    atomic_int hold;          /* clFinish() waits while this is set */
    atomic_int hold_once;     /* but not if another is waiting already */
    atomic_int held;          /* how many are */
    atomic_int countdown;     /* if above 0, the call that takes it to 0 fails */
    atomic_int dead;          /* every call fails */
    atomic_int searches_fail; /* likewise, but for the probe's */
    atomic_int delay;         /* microseconds that clFinish() takes longer, but for the probe */
    atomic_int frozen;        /* every call waits */
    atomic_int target;        /* if above 0, all that goes only for the device before that number */
    atomic_int gpus;          /* so many of the first devices pose as GPUs, at one PCI address */
    atomic_int parent;        /* if above 0, only that process's children can open a device */
    atomic_int hide_f64;      /* of those, if there are any; else of all devices */
    atomic_int hide_denormals;   /* likewise */
    atomic_int largest;          /* if above 0, the most bytes in a buffer */
    atomic_int objects;          /* buffers and queues */
    atomic_int code_objects;     /* contexts, programs and kernels */
    atomic_int builds, launches; /* so far */
    atomic_int symptom;    /* of the kernel that KNND_TEST_BAD_KERNEL names, on those GPUs if any */
    atomic_int fast_sleep; /* a minute of sleep takes a second */
    atomic_int watch;      /* count overlaps; only while one kernel is all that is launched */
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

static bool is_target(cl_context context)
{
    int target = controls->target;
    return target == 0 || context == contexts[target - 1];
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
CONTEXT_OF(of_buffer, cl_mem, clGetMemObjectInfo, CL_MEM_CONTEXT)
CONTEXT_OF(of_kernel, cl_kernel, clGetKernelInfo, CL_KERNEL_CONTEXT)
/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */

static bool fails(cl_context context)
{
    if (!is_target(context))
        return false;
    while (controls->frozen)
        usleep(1000);
    return controls->dead || (controls->searches_fail && !is_probe()) ||
           (controls->countdown > 0 && !is_probe() && --controls->countdown == 0);
}

static void *count(void *object)
{
    controls->objects += object != NULL;
    return object;
}

static void *count_code_object(void *object)
{
    controls->code_objects += object != NULL;
    return object;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status)
{
    *status = CL_DEVICE_NOT_AVAILABLE;
    if (fails(NULL) || (controls->parent > 0 && getppid() != controls->parent))
        return NULL;
    cl_context context = REAL(clCreateContext)(properties, count, devices, notify, data, status);
    contexts[context_count++ % (sizeof contexts / sizeof(cl_context))] = context;
    return count_code_object(context);
}

cl_int clReleaseContext(cl_context context)
{
    controls->code_objects--;
    return REAL(clReleaseContext)(context);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *sizes, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(context) ? NULL
                          : count_code_object(REAL(clCreateProgramWithSource)(context, count, texts,
                                                                              sizes, status));
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries,
                                     cl_int *statuses, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(context) ? NULL
                          : count_code_object(REAL(clCreateProgramWithBinary)(
                                context, count, devices, sizes, binaries, statuses, status));
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    controls->builds++;
    return fails(of_program(program))
               ? CL_BUILD_PROGRAM_FAILURE
               : REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clReleaseProgram(cl_program program)
{
    controls->code_objects--;
    return REAL(clReleaseProgram)(program);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    *status = CL_OUT_OF_RESOURCES;
    return fails(of_program(program))
               ? NULL
               : count_code_object(REAL(clCreateKernel)(program, name, status));
}

cl_int clReleaseKernel(cl_kernel kernel)
{
    controls->code_objects--;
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
    cl_context context = of_queue(queue);
    if (!is_target(context))
        return REAL(clFinish)(queue);
    bool passes = controls->held++ > 0 && controls->hold_once;
    while (controls->hold && !passes && is_target(context))
        usleep(1000);
    controls->held--;
    if (controls->delay > 0 && !is_probe())
        usleep((unsigned)controls->delay);
    cl_int status = REAL(clFinish)(queue);
    return fails(context) ? CL_OUT_OF_RESOURCES : status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                      cl_int *status)
{
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (controls->largest > 0 && size > (size_t)controls->largest)
        return NULL;
    return fails(context) ? NULL : count(REAL(clCreateBuffer)(context, flags, size, host, status));
}

cl_int clSetMemObjectDestructorCallback(cl_mem buffer, void (*notify)(cl_mem, void *), void *data)
{
    return fails(of_buffer(buffer)) ? CL_OUT_OF_RESOURCES
                                    : REAL(clSetMemObjectDestructorCallback)(buffer, notify, data);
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

/* The daemon first asks about them in order. */
static bool poses_as_gpu(cl_device_id device)
{
    static cl_device_id seen[16];
    for (int nth = 0; nth < controls->gpus; nth++) {
        if (seen[nth] == NULL)
            seen[nth] = device;
        if (seen[nth] == device)
            return true;
    }
    return false;
}

static bool is_bad(cl_command_queue queue, cl_kernel kernel)
{
    cl_device_id device = NULL;
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, NULL);
    const char *bad = getenv("KNND_TEST_BAD_KERNEL");
    char name[32] = "";
    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return bad != NULL && strcmp(name, bad) == 0 && (controls->gpus == 0 || poses_as_gpu(device));
}

static cl_int launch_badly(cl_command_queue queue, cl_event *event)
{
    if (controls->symptom == CRASH || controls->symptom == ABORT) {
        int number = controls->symptom == CRASH ? SIGSEGV : SIGABRT;
        prctl(PR_SET_DUMPABLE, 0);
        (void)signal(number, SIG_DFL); /* past LLVM's handler, and a sanitizer's */
        (void)raise(number);
    }
    if (controls->symptom == EXIT)
        _exit(EXIT_FAILURE);
    controls->held += controls->symptom == HANG;
    while (controls->symptom == HANG)
        usleep(1000);
    return controls->symptom == WRONG ? clEnqueueMarkerWithWaitList(queue, 0, NULL, event)
                                      : CL_OUT_OF_RESOURCES;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t *offset, const size_t *items, const size_t *group,
                              cl_uint waits, const cl_event *after, cl_event *event)
{
    controls->launches++;
    if (controls->symptom != 0 && is_bad(queue, kernel))
        return launch_badly(queue, event);
    if (controls->watch)
        return launch_watched(queue, kernel, items, group, event);
    return fails(of_queue(queue)) ? CL_OUT_OF_RESOURCES
                                  : REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, items,
                                                                 group, waits, after, event);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t size, void *value,
                       size_t *got)
{
    bool poses = poses_as_gpu(device), hides = poses || controls->gpus == 0;
    if (what == CL_DEVICE_PCI_BUS_INFO_KHR && poses) {
        *(cl_device_pci_bus_info_khr *)value = (cl_device_pci_bus_info_khr){.pci_bus = 1};
        return CL_SUCCESS;
    }
    cl_int status = REAL(clGetDeviceInfo)(device, what, size, value, got);
    if (value == NULL)
        return status;
    if (what == CL_DEVICE_EXTENSIONS && poses)
        snprintf(value, size, "cl_khr_pci_bus_info");
    if (what == CL_DEVICE_TYPE && poses)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_DOUBLE_FP_CONFIG && controls->hide_f64 && hides)
        *(cl_device_fp_config *)value = 0;
    if (what == CL_DEVICE_SINGLE_FP_CONFIG && controls->hide_denormals && hides)
        *(cl_device_fp_config *)value &= ~(cl_device_fp_config)CL_FP_DENORM;
    if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE && controls->largest > 0)
        *(cl_ulong *)value = (cl_ulong)controls->largest;
    return status;
}

int usleep(useconds_t microseconds)
{
    return REAL(usleep)(controls->fast_sleep ? microseconds / 100 : microseconds);
}
