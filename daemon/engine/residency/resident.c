#include "daemon/engine/residency/resident.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/engine/opencl/copy.h"
#include "daemon/engine/ops/flat.h"
#include "daemon/engine/ops/flush.h"
#include "daemon/engine/residency/chunk_cache.h"

#define UPLOADING "taking in an index"

static bool open_queue(const struct device *device, cl_command_queue *queue, struct error *error)
{
    cl_int status;
    *queue = clCreateCommandQueue(device->context, device->info.id, 0, &status);
    return opencl_ok(status, UPLOADING, error);
}

/* Returns `ok`, unless the queue's work failed. */
static bool close_queue(cl_command_queue queue, bool ok, struct error *error)
{
    cl_int status = clFinish(queue);
    clReleaseCommandQueue(queue);
    return ok && opencl_ok(status, UPLOADING, error);
}

/* Makes a buffer for each array that is not empty and has none. */
static bool place_parts(const struct device *device, void *const *parts, const size_t *sizes,
                        cl_mem *buffers, int count, struct error *error)
{
    struct copy copies[MAX((int)TREE_PARTS, (int)CORPUS_PARTS)];
    size_t copy_count = 0;
    cl_int status = CL_SUCCESS;
    for (int i = 0; status == CL_SUCCESS && i < count; i++) {
        if (sizes[i] == 0 || buffers[i] != NULL)
            continue;
        void *in_place = device->info.gpu ? NULL : parts[i];
        buffers[i] = clCreateBuffer(device->context,
                                    CL_MEM_READ_ONLY | (in_place != NULL ? CL_MEM_USE_HOST_PTR : 0),
                                    sizes[i], in_place, &status);
        if (in_place == NULL)
            copies[copy_count++] = (struct copy){buffers[i], parts[i], sizes[i]};
    }
    return opencl_ok(status, UPLOADING, error) &&
           copy_arrays(device, TO_DEVICE, copies, copy_count, NULL, error);
}

/* ---- A tree in device memory ---- */

static size_t packed_points_size(const struct tree_shape *shape)
{
    return shape->flat ? flat_codes_size(shape) : points_f16_size(shape);
}

static size_t packed_scales_size(const struct tree_shape *shape)
{
    return shape->flat ? flat_terms_size(shape) : leaf_scales_size(shape);
}

size_t device_tree_size(const struct device_info *device, const struct tree_shape *shape,
                        const struct strategy *strategy)
{
    if (!shape->flat && flush_choose_filter(device, shape, strategy) != FILTER_F16)
        return shape->size;
    return shape->size + packed_points_size(shape) + packed_scales_size(shape);
}

/* A far query is twice as far from the centre as any of the points that were tried. */
static cl_uint far_margin(const struct tree *tree)
{
    cl_uint words[2];
    union {
        float f32;
        double f64;
    } margin;
    scalar_set(tree->shape.type, &margin, 0, 4 * tree->prune_stats.largest_margin);
    memcpy(words, &margin, scalar_size(tree->shape.type));
    return words[tree->shape.type == SCALAR_F64];
}

/* The filter's copy is made on the device, so that an index is the same for every device. */
bool device_tree_finish(struct device_tree *tree, const struct tree_shape *shape,
                        cl_command_queue queue, struct error *error)
{
    tree->shape = *shape;
    if (tree->pack != NULL && shape->flat)
        return flat_quantise(tree, queue, error);
    return tree->pack == NULL ||
           program_launch(tree->pack->program, queue,
                          CALL(pack_f16, .tiles = tree->parts[TREE_TILES],
                               .point_count = shape->points, .leaf_scales = tree->packed_scales,
                               .points_f16 = tree->packed_points),
                          shape->leaves, tree->pack->grid.group, error);
}

/* Makes whichever arrays it lacks. Those of a cache's entry are left to be filled. */
static bool fill_tree(struct device_tree *self, const struct tree *tree, bool is_entry,
                      const struct kernel *pack, struct error *error)
{
    const struct tree_shape shape = self->shape;
    const struct device *device = self->device;
    self->prune_stats = tree->prune_stats;
    self->far_margin = far_margin(tree);
    self->pack = pack;
    cl_command_queue queue;
    if (!open_queue(device, &queue, error))
        return false;
    bool ok = is_entry ? opencl_ok(opencl_claim_all(device->context, queue, shape.part_size,
                                                    self->parts, TREE_PARTS),
                                   UPLOADING, error)
                       : place_parts(device, tree->parts, shape.part_size, self->parts, TREE_PARTS,
                                     error);
    if (ok && pack != NULL && packed_points_size(&shape) > 0)
        ok = opencl_ok(opencl_claim(device->context, queue, packed_scales_size(&shape),
                                    &self->packed_scales),
                       UPLOADING, error) &&
             opencl_ok(opencl_claim(device->context, queue, packed_points_size(&shape),
                                    &self->packed_points),
                       UPLOADING, error);
    ok = ok && (is_entry || device_tree_finish(self, &shape, queue, error));
    return close_queue(queue, ok, error);
}

struct device_tree *device_tree_create(struct device *device, const struct tree *tree,
                                       const struct tree_shape *chunk, const struct kernel *pack,
                                       struct error *error)
{
    struct device_tree *self = malloc(sizeof *self);
    if (self == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *self = (struct device_tree){device, chunk != NULL ? *chunk : tree->shape, .rows = tree->rows};
    if (fill_tree(self, tree, chunk != NULL, pack, error))
        return self;
    device_tree_destroy(self);
    return NULL;
}

struct tree *device_tree_fetch(const struct device_tree *built, const atomic_bool *cancel,
                               struct error *error)
{
    struct tree *tree = tree_allocate(&built->shape, built->rows);
    if (tree == NULL) {
        error_no_memory(error);
        return NULL;
    }
    struct copy copies[TREE_PARTS + 1];
    for (enum tree_part part = 0; part < TREE_PARTS; part++)
        copies[part] =
            (struct copy){built->parts[part], tree->parts[part], tree->shape.part_size[part]};
    copies[TREE_PARTS] =
        (struct copy){built->positions, tree->positions, tree->rows * sizeof *tree->positions};
    if (!copy_arrays(built->device, TO_HOST, copies, TREE_PARTS + 1, cancel, error)) {
        tree_destroy(tree);
        return NULL;
    }
    return tree;
}

void device_tree_destroy(struct device_tree *tree)
{
    if (tree == NULL)
        return;
    for (int part = 0; part < TREE_PARTS; part++)
        opencl_release(tree->parts[part]);
    opencl_release(tree->positions);
    opencl_release(tree->labels);
    opencl_release(tree->packed_scales);
    opencl_release(tree->packed_points);
    free(tree);
}

/* ---- The kinds of index ---- */

static struct tree_shape kernel_shape_of_tree(const struct dataset *data, struct chunking chunking)
{
    const struct tree_shape *whole = &data->tree->shape;
    return chunking.leaves > 0 ? chunk_shape(whole, chunking.leaves, 0) : *whole;
}

static bool upload_whole_tree(struct resident *resident, const struct dataset *data,
                              const struct kernel *pack, struct error *error)
{
    struct device *device = resident->device;
    const struct tree *tree = data->tree;
    bool was_built = resident->tree != NULL;
    if (!was_built)
        resident->tree = device_tree_create(device, tree, NULL, pack, error);
    if (resident->tree == NULL ||
        (was_built && !fill_tree(resident->tree, tree, false, pack, error)))
        return false;
    if (!strategy_converts(resident->strategy, &device->info)) {
        opencl_release(resident->tree->positions);
        resident->tree->positions = NULL;
        return true;
    }
    size_t positions = tree->rows * sizeof *tree->positions;
    size_t labels = data->is_labelled ? tree->rows * sizeof *data->labels : 0;
    return place_parts(device, (void *[]){tree->positions}, &positions, &resident->tree->positions,
                       1, error) &&
           place_parts(device, (void *[]){data->labels}, &labels, &resident->tree->labels, 1,
                       error);
}

static bool upload_tree(struct resident *resident, const struct dataset *data,
                        struct chunking chunking, const struct op_kernels *kernels,
                        struct error *error)
{
    const struct kernel *pack =
        resident->filter == FILTER_F16    ? op_kernels_find(kernels, &pack_f16_kernel, 0)
        : resident->filter == FILTER_INT8 ? op_kernels_find(kernels, &flat_quantise_kernel, 0)
                                          : NULL;
    if (chunking.leaves == 0)
        return upload_whole_tree(resident, data, pack, error);
    resident->top_tree = chunk_top_tree(data->tree, chunking.leaves);
    if (resident->top_tree == NULL)
        return error_no_memory(error);
    resident->tree = device_tree_create(resident->device, resident->top_tree, NULL, NULL, error);
    if (resident->tree != NULL)
        resident->cache = chunk_cache_create(resident->device, data->tree, chunking, pack, error);
    return resident->cache != NULL;
}

static struct tree_shape kernel_shape_of_corpus(const struct dataset *data,
                                                struct chunking chunking)
{
    (void)data, (void)chunking;
    return (struct tree_shape){.type = MATCH_KEYS};
}

static bool upload_corpus(struct resident *resident, const struct dataset *data,
                          struct chunking chunking, const struct op_kernels *kernels,
                          struct error *error)
{
    (void)chunking, (void)kernels;
    const struct corpus *corpus = data->corpus;
    resident->corpus = corpus->shape;
    return place_parts(resident->device, corpus->parts, corpus->shape.part_size,
                       resident->corpus_parts, CORPUS_PARTS, error);
}

/* What the engine needs of a kind of index. */
static const struct resident_kind {
    const struct op *default_op;
    struct tree_shape (*kernel_shape)(const struct dataset *data, struct chunking chunking);
    /* The kernels are those of the resident's first op. */
    bool (*upload)(struct resident *resident, const struct dataset *data, struct chunking chunking,
                   const struct op_kernels *kernels, struct error *error);
} kinds[INDEX_KINDS] = {
    [INDEX_KDTREE] = {&knn_op, kernel_shape_of_tree, upload_tree},
    [INDEX_FLAT] = {&knn_op, kernel_shape_of_tree, upload_tree},
    [INDEX_INVERTED] = {&match_op, kernel_shape_of_corpus, upload_corpus},
};

const struct op *default_op(const struct dataset *data)
{
    return kinds[data->kind->id].default_op;
}

/* ---- Residents ---- */

static bool uses_filter(const struct op *op, const struct tree_shape *shape)
{
    return shape->flat ? op_has(op, IN_POINTS) : op->flushes;
}

static struct resident *allocate(struct target target, const struct tree_shape *shape,
                                 const struct op *op, struct error *error)
{
    struct resident *resident = calloc(1, sizeof *resident);
    if (resident == NULL) {
        error_no_memory(error);
        return NULL;
    }
    resident->device = target.device;
    resident->strategy = target.strategy;
    resident->verifier = target.verifier;
    resident->shape = *shape;
    if (uses_filter(op, shape))
        resident->filter = shape->flat
                               ? FILTER_INT8
                               : flush_choose_filter(&target.device->info, shape, target.strategy);
    return resident;
}

bool resident_compile(struct resident *resident, const struct op *op, struct error *error)
{
    const struct variant variant = {
        .op = op->id,
        .backend = resident->strategy->backend,
        .filter = uses_filter(op, &resident->shape) ? resident->filter : FILTER_NONE,
        .shape = resident->shape,
    };
    return op_kernels_compile(&resident->kernels[op->id], resident->device, &variant,
                              resident->verifier, error);
}

bool resident_prepare(struct target target, const struct tree_shape *shape, struct error *error)
{
    const struct op *op = kinds[INDEX_KDTREE].default_op;
    struct resident *resident = allocate(target, shape, op, error);
    bool ok = resident != NULL && resident_compile(resident, op, error);
    resident_destroy(resident); /* the program cache keeps its kernels for a while */
    return ok;
}

struct resident *resident_create(struct target target, const struct dataset *data,
                                 struct chunking chunking, const struct op *op,
                                 struct device_tree *built, struct error *error)
{
    const struct resident_kind *kind = &kinds[data->kind->id];
    const struct tree_shape shape = kind->kernel_shape(data, chunking);
    struct resident *resident = allocate(target, &shape, op, error);
    if (resident == NULL) {
        device_tree_destroy(built);
        return NULL;
    }
    resident->tree = built;
    if (resident_compile(resident, op, error) &&
        kind->upload(resident, data, chunking, &resident->kernels[op->id], error))
        return resident;
    resident_destroy(resident);
    return NULL;
}

void resident_destroy(struct resident *resident)
{
    if (resident == NULL)
        return;
    chunk_cache_destroy(resident->cache);
    device_tree_destroy(resident->tree);
    tree_destroy(resident->top_tree);
    for (int part = 0; part < CORPUS_PARTS; part++)
        opencl_release(resident->corpus_parts[part]);
    /* The default op's go last, so the program cache keeps them longest. */
    for (int op = OP_COUNT; op-- > 0;)
        program_set_release(&resident->kernels[op].programs);
    free(resident);
}
