#include "daemon/engine/program.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"

struct program {
    struct program *next;
    const struct source *source;
    char options[192];
    pthread_mutex_t lock; /* held while compiling, and from a launch's first argument to its end */
    cl_program built;
    cl_kernel kernels[MAX_KERNELS];
    bool no_overlap;
    cl_event latest[MAX_KERNELS]; /* each kernel's last launch, if so */
};

struct program_cache {
    pthread_mutex_t lock;
    struct program *programs;
};

struct program_cache *program_cache_create(void)
{
    struct program_cache *cache = malloc(sizeof *cache);
    if (cache != NULL)
        *cache = (struct program_cache){.lock = PTHREAD_MUTEX_INITIALIZER};
    return cache;
}

/* If that launch failed, it is for its own queue to say so. */
static void await_latest(struct program *program, unsigned kernel)
{
    if (program->latest[kernel] == NULL)
        return;
    clWaitForEvents(1, &program->latest[kernel]);
    clReleaseEvent(program->latest[kernel]);
    program->latest[kernel] = NULL;
}

static void release(struct program *program)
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

void program_cache_destroy(struct program_cache *cache)
{
    while (cache->programs != NULL) {
        struct program *program = cache->programs;
        cache->programs = program->next;
        release(program);
        free(program);
    }
    free(cache);
}

static struct program *find_or_add(struct program_cache *cache, const struct source *source,
                                   const char *defines)
{
    struct program wanted = {.source = source, .lock = PTHREAD_MUTEX_INITIALIZER};
    /* -w, because some drivers count their warnings aloud on our standard error. */
    snprintf(wanted.options, sizeof wanted.options, "-cl-std=CL1.2 -w %s", defines);

    pthread_mutex_lock(&cache->lock);
    struct program *program = cache->programs;
    while (program != NULL &&
           (program->source != source || strcmp(program->options, wanted.options) != 0))
        program = program->next;
    if (program == NULL && (program = malloc(sizeof *program)) != NULL) {
        *program = wanted;
        program->next = cache->programs;
        cache->programs = program;
    }
    pthread_mutex_unlock(&cache->lock);
    return program;
}

static void log_compiler_output(const struct device *device, const struct program *program)
{
    size_t size = 0;
    clGetProgramBuildInfo(program->built, device->info.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *text = calloc(size + 1, 1);
    if (text == NULL)
        return;
    clGetProgramBuildInfo(program->built, device->info.id, CL_PROGRAM_BUILD_LOG, size, text, NULL);
    log_error("compiling %s with %s:\n%s", program->source->kernels[0], program->options, text);
    free(text);
}

static cl_int compile(const struct device *device, struct program *program)
{
    const struct source *source = program->source;
    const char *text = source->text;
    program->no_overlap = device->info.no_overlap;
    cl_int status;
    program->built = clCreateProgramWithSource(device->context, 1, &text, NULL, &status);
    if (status != CL_SUCCESS)
        return status;
    status = clBuildProgram(program->built, 1, &device->info.id, program->options, NULL, NULL);
    if (status != CL_SUCCESS)
        log_compiler_output(device, program);
    for (int i = 0; status == CL_SUCCESS && i < MAX_KERNELS && source->kernels[i] != NULL; i++)
        program->kernels[i] = clCreateKernel(program->built, source->kernels[i], &status);
    if (status != CL_SUCCESS)
        release(program); /* so that the next caller tries again */
    return status;
}

struct program *program_get(struct device *device, const struct source *source, const char *defines,
                            struct error *error)
{
    struct program *program = find_or_add(device->programs, source, defines);
    if (program == NULL) {
        error_no_memory(error);
        return NULL;
    }
    pthread_mutex_lock(&program->lock);
    cl_int status = program->built == NULL ? compile(device, program) : CL_SUCCESS;
    pthread_mutex_unlock(&program->lock);
    return opencl_ok(status, "compiling a kernel", error) ? program : NULL;
}

bool program_launch(struct program *program, cl_command_queue queue, const struct launch *launch,
                    struct error *error)
{
    cl_kernel kernel = program->kernels[launch->kernel];
    size_t items = launch->groups * launch->group_size;
    cl_event *event = program->no_overlap ? &program->latest[launch->kernel] : NULL;
    cl_int status = CL_SUCCESS;

    pthread_mutex_lock(&program->lock);
    await_latest(program, launch->kernel);
    for (cl_uint i = 0; status == CL_SUCCESS && launch->arguments[i].size > 0; i++)
        status = clSetKernelArg(kernel, i, launch->arguments[i].size, launch->arguments[i].value);
    if (status == CL_SUCCESS)
        status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &launch->group_size, 0,
                                        NULL, event);
    pthread_mutex_unlock(&program->lock);
    return opencl_ok(status, "starting a kernel", error);
}
