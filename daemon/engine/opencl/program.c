#include "daemon/engine/opencl/program.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/log.h"
#include "daemon/engine/opencl/disk_cache.h"

/* -w, because some drivers count their warnings aloud on our standard error. */
#define COMMON_OPTIONS "-cl-std=CL1.2 -w "
#define TWIN_OPTION " -DTWIN=%u"
#define OPTIONS_SIZE (sizeof COMMON_OPTIONS + MAX_DEFINES + sizeof TWIN_OPTION)
/* An index has a set for each op that it has run. */
#define IDLE_SETS 8

struct device_program {
    struct list link;
    unsigned references; /* from sets, under the cache's lock */
    const struct source *source;
    char options[OPTIONS_SIZE];
    pthread_mutex_t lock; /* held while compiling, and from a launch's first argument to its end */
    cl_program built;
    cl_kernel kernels[MAX_KERNELS];
    bool no_overlap;
    cl_event latest[MAX_KERNELS]; /* each kernel's last launch, if so */
};

struct program_cache {
    pthread_mutex_t lock;
    struct list programs;
    struct program_set idle[IDLE_SETS]; /* all different, and the latest first */
    _Atomic uint64_t evictions;
};

struct program_cache *program_cache_create(void)
{
    struct program_cache *cache = malloc(sizeof *cache);
    if (cache == NULL)
        return NULL;
    *cache = (struct program_cache){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&cache->programs);
    return cache;
}

/* If that launch failed, it is for its own queue to say so. */
static void await_latest(struct device_program *program, unsigned kernel)
{
    if (program->latest[kernel] == NULL)
        return;
    clWaitForEvents(1, &program->latest[kernel]);
    clReleaseEvent(program->latest[kernel]);
    program->latest[kernel] = NULL;
}

static void release(struct device_program *program)
{
    for (unsigned i = 0; i < MAX_KERNELS; i++) {
        await_latest(program, i);
        if (program->kernels[i] != NULL)
            clReleaseKernel(program->kernels[i]);
        program->kernels[i] = NULL;
    }
    if (program->built != NULL)
        clReleaseProgram(program->built);
    program->built = NULL;
}

static void destroy_all(struct list *programs)
{
    LIST_EACH (link, programs) {
        struct device_program *program = CONTAINER_OF(link, struct device_program, link);
        release(program);
        free(program);
    }
}

void program_cache_destroy(struct program_cache *cache)
{
    destroy_all(&cache->programs);
    free(cache);
}

uint64_t program_cache_evictions(const struct program_cache *cache)
{
    return cache->evictions;
}

/* ---- Sets ---- */

static bool set_has(const struct program_set *set, const struct device_program *program)
{
    bool has = false;
    for (unsigned i = 0; i < set->count; i++)
        has |= set->programs[i] == program;
    return has;
}

static bool set_covers(const struct program_set *set, const struct program_set *part)
{
    bool covers = true;
    for (unsigned i = 0; i < part->count; i++)
        covers &= set_has(set, part->programs[i]);
    return covers;
}

/* With the lock held. Returns the set that makes way: one that adds nothing, or else the oldest. */
static struct program_set keep_idle(struct program_cache *cache, const struct program_set *set)
{
    unsigned at = 0;
    while (at < IDLE_SETS - 1 && !set_covers(set, &cache->idle[at]))
        at++;
    struct program_set displaced = cache->idle[at];
    memmove(cache->idle + 1, cache->idle, at * sizeof *cache->idle);
    cache->idle[0] = *set;
    return displaced;
}

void program_set_release(struct program_set *set)
{
    struct program_cache *cache = set->cache;
    if (set->count == 0)
        return;
    struct list unused;
    list_init(&unused);
    pthread_mutex_lock(&cache->lock);
    const struct program_set displaced = keep_idle(cache, set);
    for (unsigned i = 0; i < displaced.count; i++) {
        struct device_program *program = displaced.programs[i];
        if (--program->references == 0) {
            list_remove(&program->link);
            list_append(&unused, &program->link);
            cache->evictions++;
        }
    }
    pthread_mutex_unlock(&cache->lock);
    destroy_all(&unused); /* the driver may wait for another thread's compiler */
    set->count = 0;
}

static void write_options(char options[OPTIONS_SIZE], const struct device *device,
                          const char *defines)
{
    assert(strlen(defines) <= MAX_DEFINES);
    size_t length = (size_t)snprintf(options, OPTIONS_SIZE, COMMON_OPTIONS "%s", defines);
    if (device->info.twin > 0)
        snprintf(options + length, OPTIONS_SIZE - length, TWIN_OPTION, device->info.twin);
}

/* With the lock held. */
static struct device_program *find_or_add(struct program_cache *cache,
                                          const struct device_program *wanted)
{
    LIST_EACH (link, &cache->programs) {
        struct device_program *program = CONTAINER_OF(link, struct device_program, link);
        if (program->source == wanted->source && strcmp(program->options, wanted->options) == 0)
            return program;
    }
    struct device_program *program = malloc(sizeof *program);
    if (program != NULL) {
        *program = *wanted;
        list_append(&cache->programs, &program->link);
    }
    return program;
}

static struct device_program *set_add(struct program_set *set, const struct device *device,
                                      const struct source *source, const char *defines)
{
    struct program_cache *cache = set->cache = device->programs;
    struct device_program wanted = {.source = source, .lock = PTHREAD_MUTEX_INITIALIZER};
    write_options(wanted.options, device, defines);

    pthread_mutex_lock(&cache->lock);
    struct device_program *program = find_or_add(cache, &wanted);
    if (program != NULL && !set_has(set, program)) {
        assert(set->count < MAX_PROGRAMS);
        set->programs[set->count++] = program;
        program->references++;
    }
    pthread_mutex_unlock(&cache->lock);
    return program;
}

/* ---- Compiling ---- */

uint64_t program_key(const struct device *device, const struct source *source, const char *defines)
{
    char options[OPTIONS_SIZE];
    write_options(options, device, defines);
    return disk_cache_key(&device->info, source->text, options);
}

static void log_compiler_output(const struct device *device, const struct device_program *program)
{
    size_t size = 0;
    clGetProgramBuildInfo(program->built, device->info.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *text = calloc(size + 1, 1);
    if (text == NULL)
        return;
    clGetProgramBuildInfo(program->built, device->info.id, CL_PROGRAM_BUILD_LOG, size, text, NULL);
    log_error("compiling %s with %s:", program->source->kernels[0]->name, program->options);
    for (char *rest = text, *line; (line = strtok_r(rest, "\n", &rest)) != NULL;)
        log_error("%s", line);
    free(text);
}

static cl_int build(const struct device *device, struct device_program *program)
{
    const struct source *source = program->source;
    cl_int status =
        clBuildProgram(program->built, 1, &device->info.id, program->options, NULL, NULL);
    for (int i = 0; status == CL_SUCCESS && i < MAX_KERNELS && source->kernels[i] != NULL; i++)
        program->kernels[i] = clCreateKernel(program->built, source->kernels[i]->name, &status);
    return status;
}

static cl_int compile(const struct device *device, struct device_program *program)
{
    const char *text = program->source->text;
    cl_int status;
    program->built = clCreateProgramWithSource(device->context, 1, &text, NULL, &status);
    if (status == CL_SUCCESS && (status = build(device, program)) != CL_SUCCESS) {
        log_compiler_output(device, program);
        release(program); /* so that the next caller tries again */
    }
    return status;
}

/* Returns whether there was a binary, and the driver took it. */
static bool restore(const struct device *device, struct device_program *program, uint64_t key)
{
    size_t size;
    unsigned char *binary = disk_cache_load(key, &size);
    if (binary == NULL)
        return false;
    cl_int status;
    program->built = clCreateProgramWithBinary(device->context, 1, &device->info.id, &size,
                                               (const unsigned char **)&binary, NULL, &status);
    bool ok = status == CL_SUCCESS && build(device, program) == CL_SUCCESS;
    if (!ok)
        release(program);
    free(binary);
    return ok;
}

static void save(const struct device_program *program, uint64_t key)
{
    size_t size = 0;
    clGetProgramInfo(program->built, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *binary = size > 0 ? malloc(size) : NULL;
    if (binary != NULL && clGetProgramInfo(program->built, CL_PROGRAM_BINARIES, sizeof binary,
                                           &binary, NULL) == CL_SUCCESS)
        disk_cache_save(CACHED_BINARY, key, binary, size);
    free(binary);
}

static cl_int restore_or_compile(const struct device *device, struct device_program *program)
{
    program->no_overlap = device->info.no_overlap;
    if (device->info.keeps_binaries)
        return compile(device, program);

    uint64_t key = disk_cache_key(&device->info, program->source->text, program->options);
    if (restore(device, program, key))
        return CL_SUCCESS;
    cl_int status = compile(device, program);
    if (status == CL_SUCCESS)
        save(program, key);
    return status;
}

struct device_program *program_get(struct program_set *set, struct device *device,
                                   const struct source *source, const char *defines,
                                   struct error *error)
{
    struct device_program *program = set_add(set, device, source, defines);
    if (program == NULL) {
        error_no_memory(error);
        return NULL;
    }
    pthread_mutex_lock(&program->lock);
    bool ok = program->built != NULL ||
              (driver_cache_has_room(&device->info, error) &&
               opencl_ok(restore_or_compile(device, program), "compiling a kernel", error));
    pthread_mutex_unlock(&program->lock);
    return ok ? program : NULL;
}

/* ---- Launching ---- */

static cl_int set_arguments(cl_kernel kernel, struct kernel_call call)
{
    cl_int status = CL_SUCCESS;
    for (cl_uint i = 0; status == CL_SUCCESS && i < call.kernel->parameter_count; i++) {
        struct parameter parameter = call.kernel->parameters[i];
        const void *value = (const char *)call.arguments + parameter.offset;
        status = parameter.size == LOCAL_MEMORY
                     ? clSetKernelArg(kernel, i, *(const size_t *)value, NULL)
                     : clSetKernelArg(kernel, i, parameter.size, value);
    }
    return status;
}

bool program_launch(struct device_program *program, cl_command_queue queue, struct kernel_call call,
                    size_t groups, size_t group_size, struct error *error)
{
    unsigned number = 0;
    while (program->source->kernels[number] != call.kernel)
        number++;
    cl_kernel kernel = program->kernels[number];
    size_t items = groups * group_size;
    cl_event *event = program->no_overlap ? &program->latest[number] : NULL;

    pthread_mutex_lock(&program->lock);
    await_latest(program, number);
    cl_int status = set_arguments(kernel, call);
    if (status == CL_SUCCESS)
        status =
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group_size, 0, NULL, event);
    pthread_mutex_unlock(&program->lock);
    return opencl_ok(status, "starting a kernel", error);
}
