#include "daemon/engine/opencl/device.h"

#include <CL/cl_ext.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/engine/opencl/disk_cache.h"
#include "daemon/engine/opencl/program.h"

#define MAX_PLATFORMS 16
#define HIGHEST_RANK 2
#define INSTALL_FOR_GPU                                                                         \
    "your GPU's OpenCL driver (NVIDIA: nvidia-opencl-icd on Debian, libnvidia-compute-VERSION " \
    "on Ubuntu)"
#define INSTALL_FOR_CPU "pocl-opencl-icd to run on the CPU"

/* A property that the device lacks leaves `value` as it was: zero. */
#define ASK(id, property, value) clGetDeviceInfo(id, property, sizeof(value), &(value), NULL)

static uint64_t pci_address_of(cl_device_id id)
{
    char extensions[16 << 10] = "";
    cl_device_pci_bus_info_khr pci;
    ASK(id, CL_DEVICE_EXTENSIONS, extensions);
    if (strstr(extensions, "cl_khr_pci_bus_info") == NULL ||
        ASK(id, CL_DEVICE_PCI_BUS_INFO_KHR, pci) != CL_SUCCESS)
        return 0;
    return (uint64_t)pci.pci_domain << 16 | pci.pci_bus << 8 | pci.pci_device << 3 |
           pci.pci_function;
}

static bool is_pocl(cl_platform_id platform)
{
    char name[256] = "";
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    return strcmp(name, "Portable Computing Language") == 0;
}

static struct device_info describe(cl_platform_id platform, cl_device_id id, unsigned nth)
{
    struct device_info info = {.platform = platform, .id = id, .pci_address = pci_address_of(id)};
    cl_device_type type = 0;
    cl_bool unified = CL_FALSE;
    cl_device_fp_config f32 = 0, f64 = 0;
    cl_uint nvidia_generation = 0;

    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof info.platform_name, info.platform_name,
                      NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof info.platform_version,
                      info.platform_version, NULL);
    ASK(id, CL_DEVICE_NAME, info.name);
    ASK(id, CL_DRIVER_VERSION, info.driver_version);
    ASK(id, CL_DEVICE_MAX_COMPUTE_UNITS, info.units);
    ASK(id, CL_DEVICE_GLOBAL_MEM_SIZE, info.memory);
    ASK(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, info.largest_buffer);
    ASK(id, CL_DEVICE_LOCAL_MEM_SIZE, info.local_memory);
    ASK(id, CL_DEVICE_TYPE, type);
    ASK(id, CL_DEVICE_HOST_UNIFIED_MEMORY, unified);
    ASK(id, CL_DEVICE_SINGLE_FP_CONFIG, f32);
    ASK(id, CL_DEVICE_DOUBLE_FP_CONFIG, f64);
    if (strstr(info.platform_name, "NVIDIA") != NULL)
        ASK(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, nvidia_generation);

    info.gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
    info.shares_host_memory = unified;
    info.has_f64 = f64 != 0;
    info.has_denormals = (f32 & CL_FP_DENORM) != 0;
    info.has_ptx = nvidia_generation >= 8;
    bool pocl = is_pocl(platform);
    /* PoCL 5 miscounts the users of a kernel that runs with two grids at once, and aborts.
     * Its devices count together, unless their kernels were built with different options. */
    info.no_overlap = pocl;
    info.twin = pocl ? nth : 0;
    /* PoCL 3.1 gives wrong answers from optimised loops that branch around barriers. */
    info.fragile_barriers = pocl;
    /* Asking PoCL for a binary compiles every kernel once more, for a group size never launched. */
    info.keeps_binaries = pocl;
    return info;
}

/* The loader offers a library's devices once for each ICD file that names it. */
static bool is_listed(cl_device_id id, const struct device_info *found, unsigned count)
{
    bool listed = false;
    for (unsigned i = 0; i < count; i++)
        listed |= found[i].id == id;
    return listed;
}

static unsigned ask_drivers(struct device_info found[MAX_LISTED_DEVICES])
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        platform_count = 0;

    unsigned count = 0;
    for (cl_uint p = 0; p < platform_count && p < MAX_PLATFORMS; p++) {
        cl_device_id ids[MAX_LISTED_DEVICES];
        cl_uint id_count = 0;
        if (is_pocl(platforms[p]))
            driver_cache_warn();
        /* A driver without its hardware fails here, and must not hide the other platforms. */
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_LISTED_DEVICES, ids, &id_count) !=
            CL_SUCCESS)
            continue;
        for (cl_uint i = 0; i < id_count && count < MAX_LISTED_DEVICES; i++) {
            if (is_listed(ids[i], found, count))
                continue;
            found[count] = describe(platforms[p], ids[i], i);
            found[count].number = count;
            count++;
        }
    }
    return count;
}

unsigned device_enumerate(struct device_info found[MAX_LISTED_DEVICES], struct error *error)
{
    /*
     * Loading PoCL gives these to LLVM. Its handler lets the process outlive a watchdog's SIGABRT,
     * and removes every handler that was set after it, that of SIGTERM too.
     */
    static const int signals[] = {SIGABRT, SIGHUP, SIGQUIT, SIGXCPU, SIGXFSZ};
    struct sigaction ours[sizeof signals / sizeof *signals];
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], NULL, &ours[i]);
    driver_cache_choose();
    unsigned count = ask_drivers(found);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &ours[i], NULL);

    if (count == 0)
        error_set(error, ERROR_DEVICE,
                  "no OpenCL device found: install " INSTALL_FOR_GPU ", or " INSTALL_FOR_CPU);
    return count;
}

static bool is_number(const char *text)
{
    return *text != '\0' && strspn(text, "0123456789") == strlen(text);
}

bool device_choice_is_valid(const char *choice)
{
    return strcmp(choice, "auto") == 0 || strcmp(choice, "gpu") == 0 ||
           strcmp(choice, "cpu") == 0 || is_number(choice);
}

/* One driver's devices are all distinct, even if they are parts of one GPU or processor. */
static bool is_same_hardware(const struct device_info *a, const struct device_info *b)
{
    return a->platform != b->platform && a->gpu == b->gpu && a->pci_address == b->pci_address &&
           (a->pci_address != 0 || !a->gpu);
}

/* Right answers count for most, then float64, then speed. */
static int driver_score(const struct device_info *info)
{
    return 4 * info->has_denormals + 2 * info->has_f64 + info->has_ptx;
}

static bool has_better_driver(const struct device_info *info, const struct device_info *found,
                              unsigned count)
{
    bool any = false;
    for (const struct device_info *other = found; other < found + count; other++) {
        int lead = driver_score(other) - driver_score(info);
        any |= is_same_hardware(info, other) && (lead > 0 || (lead == 0 && other < info));
    }
    return any;
}

/* This and the next two return a bit for each device that they take. */
static uint64_t of_kind(bool gpu, const struct device_info *found, unsigned count)
{
    uint64_t taken = 0;
    for (unsigned i = 0; i < count; i++)
        taken |= (uint64_t)(found[i].gpu == gpu && !has_better_driver(&found[i], found, count))
                 << i;
    return taken;
}

static uint64_t automatic(const struct device_info *found, unsigned count)
{
    uint64_t gpus = of_kind(true, found, count), others = of_kind(false, found, count);
    if (others == 0)
        return gpus;
    const struct device_info *other = &found[__builtin_ctzll(others)];
    bool suffice = false;
    for (unsigned i = 0; i < count; i++)
        suffice |= (gpus >> i & 1) != 0 && found[i].has_f64 >= other->has_f64 &&
                   found[i].has_denormals >= other->has_denormals;
    return suffice ? gpus : gpus | UINT64_C(1) << other->number;
}

static uint64_t named_by(const char *choice, const struct device_info *found, unsigned count,
                         struct error *error)
{
    if (is_number(choice)) {
        unsigned long number = strtoul(choice, NULL, 10);
        if (number < count)
            return UINT64_C(1) << number;
        error_set(error, ERROR_DEVICE, "there is no device %s: see knnd --list-devices", choice);
        return 0;
    }
    if (strcmp(choice, "auto") == 0)
        return automatic(found, count);

    bool gpu = strcmp(choice, "gpu") == 0;
    uint64_t named = of_kind(gpu, found, count);
    if (named == 0)
        error_set(error, ERROR_DEVICE, "no %s found: install %s", gpu ? "GPU" : "OpenCL CPU device",
                  gpu ? INSTALL_FOR_GPU : INSTALL_FOR_CPU);
    return named;
}

unsigned device_choose(const char *const *choices, unsigned count,
                       struct device_info chosen[MAX_LISTED_DEVICES], struct error *error)
{
    struct device_info found[MAX_LISTED_DEVICES];
    unsigned found_count = device_enumerate(found, error), chosen_count = 0;
    uint64_t all_named = 0;
    for (unsigned i = 0; found_count > 0 && i < count; i++) {
        uint64_t named = named_by(choices[i], found, found_count, error);
        if (named == 0)
            return 0;
        all_named |= named;
    }
    for (int rank = HIGHEST_RANK; rank >= 0; rank--) {
        for (unsigned i = 0; i < found_count; i++) {
            if ((all_named >> i & 1) != 0 && device_rank(&found[i]) == rank)
                chosen[chosen_count++] = found[i];
        }
    }
    return chosen_count;
}

struct device *device_open(const char *choice, struct error *error)
{
    struct device_info chosen[MAX_LISTED_DEVICES];
    return device_choose(&choice, 1, chosen, error) > 0 ? device_create(chosen, error) : NULL;
}

struct device *device_create(const struct device_info *info, struct error *error)
{
    struct device *device = calloc(1, sizeof *device);
    if (device == NULL || (device->programs = program_cache_create()) == NULL) {
        free(device);
        error_no_memory(error);
        return NULL;
    }
    device->info = *info;

    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)info->platform, 0};
    cl_int status;
    device->context = clCreateContext(properties, 1, &info->id, NULL, NULL, &status);
    if (!opencl_ok(status, "opening", error)) {
        device_close(device);
        return NULL;
    }
    return device;
}

void device_close(struct device *device)
{
    if (device == NULL)
        return;
    program_cache_destroy(device->programs);
    if (device->context != NULL)
        clReleaseContext(device->context);
    free(device);
}

/* ---- The probe ---- */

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
