#include "daemon/engine/compile.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "daemon/engine/ops/flush.h"

#define OP_ROW(id, name) [id] = &name##_op,
const struct op *const ops[OP_COUNT] = {OPS(OP_ROW)};

bool compile(const struct compilation *compilation, const struct source *source, struct grid grid,
             const char *format, ...)
{
    struct device *device = compilation->device;
    char own[200], defines[MAX_DEFINES];
    va_list values;
    va_start(values, format);
    vsnprintf(own, sizeof own, format, values);
    va_end(values);
    bool fragile = source->uses_subgroups && grid.group > 1 && device->info.fragile_barriers;
    snprintf(defines, sizeof defines, "-DGROUP=%u %s%s", grid.group, own,
             fragile ? " -cl-opt-disable" : "");

    if (compilation->key != NULL) {
        uint64_t key = program_key(device, source, defines);
        *compilation->key = XXH3_64bits_withSeed(&key, sizeof key, *compilation->key);
        return true;
    }
    struct op_kernels *kernels = compilation->kernels;
    struct device_program *program =
        program_get(&kernels->programs, device, source, defines, compilation->error);
    for (int i = 0; program != NULL && i < MAX_KERNELS && source->kernels[i] != NULL; i++) {
        assert(kernels->count < MAX_OP_KERNELS);
        kernels->all[kernels->count++] = (struct kernel){source->kernels[i], program, grid};
    }
    return program != NULL;
}

static bool compile_for_shape(const struct compilation *compilation, const struct source *source,
                              struct grid grid, bool rotated, const char *defines)
{
    const struct tree_shape *shape = &compilation->variant->shape;
    enum backend backend = compilation->variant->backend;
    return compile(compilation, source, grid,
                   "-DF64=%d -DDIMENSIONS=%u -DNORM=%d -DPERIODIC=%d -DROTATED=%d -DAXES=%u "
                   "-DVECTOR=%d -DPTX=%d %s",
                   compiles_f64(compilation), shape->dimensions, shape->norm, shape->periodic,
                   rotated, rotated ? shape->axes : shape->dimensions, backend == BACKEND_VECTOR,
                   backend == BACKEND_PTX, defines);
}

bool compile_for_tree(const struct compilation *compilation, const struct source *source,
                      struct grid grid, const char *defines)
{
    return compile_for_shape(compilation, source, grid, compilation->variant->shape.rotated,
                             defines);
}

bool compile_for_tiles(const struct compilation *compilation, const struct source *source,
                       struct grid grid, const char *defines)
{
    return compile_for_shape(compilation, source, grid, false, defines);
}

bool compile_query_sort(const struct compilation *compilation)
{
    const struct tuning *tuning = compilation->tuning;
    return compile(compilation, &query_sort_source, tuning->query_sort, "-DF64=%d -DBINS=%u",
                   compiles_f64(compilation), 1U << tuning->route_levels);
}

static bool compile_variant(struct compilation compilation)
{
    const struct variant *variant = compilation.variant;
    const struct op *op = ops[variant->op];
    compilation.tuning = backend_tuning(variant->backend);
    if (variant->filter == FILTER_INT8)
        return op->compile_flat(&compilation);
    bool has_points = op_has(op, IN_POINTS), routes = has_points && variant->shape.chunked;
    return (!has_points || compile_query_sort(&compilation)) &&
           (!routes || compile_for_tree(&compilation, &chunk_route_source,
                                        compilation.tuning->chunk_route, "")) &&
           (variant->filter == FILTER_NONE || flush_compile(&compilation)) &&
           op->compile(&compilation);
}

uint64_t variant_key(struct device *device, const struct variant *variant)
{
    uint64_t key = XXH3_64bits_withSeed(KNND_VERSION, strlen(KNND_VERSION),
                                        variant->op + OP_COUNT * device->info.number);
    compile_variant((struct compilation){.device = device, .variant = variant, .key = &key});
    return key;
}

bool op_kernels_compile(struct op_kernels *kernels, struct device *device,
                        const struct variant *variant, struct verifier *verifier,
                        struct error *error)
{
    kernels->count = 0;
    return (verifier == NULL || verifier->verify(verifier, device, variant, error)) &&
           compile_variant((struct compilation){kernels, device, variant, .error = error});
}

const struct kernel *op_kernels_find(const struct op_kernels *kernels,
                                     const struct signature *signature, unsigned build)
{
    for (unsigned i = 0; i < kernels->count; i++) {
        if (kernels->all[i].signature == signature && build-- == 0)
            return &kernels->all[i];
    }
    abort();
}

bool op_kernels_launch(const struct op_kernels *kernels, cl_command_queue queue, size_t elements,
                       struct kernel_call call, struct error *error)
{
    const struct kernel *kernel = op_kernels_find(kernels, call.kernel, call.build);
    return program_launch(kernel->program, queue, call, grid_groups(&kernel->grid, elements),
                          kernel->grid.group, error);
}
