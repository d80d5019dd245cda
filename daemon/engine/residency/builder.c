#include "daemon/engine/residency/builder.h"

#include <math.h>
#include <stdlib.h>

#include "base/pool.h"
#include "daemon/engine/opencl/copy.h"
#include "daemon/index/kdtree/pca.h"

#define BUILDING "building a tree"

/* Below this many points, the host is faster. */
#define MIN_POINTS (1 << 15)
/* A longer row costs more to move than its key does to gather. */
#define MAX_MOVED_ROW 32
/* What a read of one value from anywhere counts for, in bytes. */
#define GATHER 64
/* The bytes that a GPU's cache holds of scattered writes, and the most passes that are worth that.
 */
#define CACHED_WRITES (10U << 20)
#define MAX_POSITION_PASSES 12

static const cl_uint none = NO_ID;

enum scratch {
    SCRATCH_POINTS,
    SCRATCH_ROW_IDS,
    SCRATCH_ORDER,
    SCRATCH_KEYS, /* and in the end, the row for each position */
    SCRATCH_SPLITS,
    SCRATCH_SIDES,
    SCRATCHES,
};

struct builder {
    struct target target;
    struct op_kernels kernels;
    cl_command_queue queue;
    struct device_tree *tree;
    cl_mem scratch[SCRATCHES];

    struct build_args step;       /* the arguments that every kernel starts with */
    cl_mem next_rows, next_order; /* where a level moves those to */
    double work;                  /* the bytes of this time slice so far */
    const atomic_bool *cancel;
    struct error *error;
};

static bool moves_rows(const struct tree_shape *shape)
{
    return !shape->rotated && tree_row_size(shape) <= MAX_MOVED_ROW;
}

static void measure_scratch(const struct tree_shape *shape, size_t sizes[SCRATCHES])
{
    size_t points = shape->points;
    sizes[SCRATCH_POINTS] = shape->part_size[TREE_TILES];
    sizes[SCRATCH_ROW_IDS] = sizes[SCRATCH_ORDER] = points * sizeof(cl_uint);
    sizes[SCRATCH_KEYS] = points * (moves_rows(shape) ? sizeof(cl_uint) : scalar_size(shape->type));
    sizes[SCRATCH_SPLITS] = howmany(points, (size_t)2 * LEAF) * sizeof(struct split);
    sizes[SCRATCH_SIDES] = howmany(points, SPLIT_SHARE) * sizeof(cl_uint2);
}

uint64_t builder_scratch_size(const struct device_info *device, const struct strategy *strategy,
                              const struct tree_shape *shape)
{
    if (!device_matches_host(device) || shape->points == 0 || shape->flat ||
        !tristate_resolve(strategy->building, device->gpu && shape->points >= MIN_POINTS))
        return 0;
    size_t sizes[SCRATCHES], size = 0;
    measure_scratch(shape, sizes);
    for (enum scratch nth = 0; nth < SCRATCHES; nth++)
        size += sizes[nth];
    return size;
}

/* ---- Kernels ---- */

bool builder_compile(const struct compilation *compilation)
{
    const char *defines =
        moves_rows(&compilation->variant->shape) ? "-DMOVES_ROWS=1" : "-DMOVES_ROWS=0";
    uint32_t subgroups = compilation->variant->backend == BACKEND_PTX ? 2 : 1;
    return compile_for_tree(compilation, &median_source, (struct grid){RADIX_BINS, 1, 0},
                            defines) &&
           compile_for_tree(compilation, &partition_source,
                            (struct grid){subgroups * TILE, subgroups, 0}, defines) &&
           compile_for_tree(compilation, &tiles_source, (struct grid){256, 256, 0}, defines);
}

/* A build knows no metric, and has no kernels of its own for a CPU. */
static bool compile_kernels(struct builder *self, struct tree_shape shape)
{
    const struct target *target = &self->target;
    shape.norm = NORM_SQUARES;
    shape.periodic = false;
    const struct variant variant = {OP_BUILD, MIN(target->strategy->backend, BACKEND_PORTABLE),
                                    .shape = shape};
    return op_kernels_compile(&self->kernels, target->device, &variant, target->verifier,
                              self->error);
}

static bool end_slice(struct builder *self)
{
    self->work = 0;
    return opencl_ok(clFinish(self->queue), BUILDING, self->error) &&
           (!is_cancelled(self->cancel) ||
            FAIL(self->error, ERROR_CANCELLED, "the build was cancelled"));
}

/* Launches a kernel over so many elements, which move so many bytes in all, in parts that each fit
 * a time slice. */
static bool launch(struct builder *self, size_t elements, double bytes, struct kernel_call call)
{
    const struct kernel *kernel = op_kernels_find(&self->kernels, call.kernel, 0);
    const struct target *target = &self->target;
    double slice = strategy_slice(target->strategy, &target->device->info, true);
    size_t groups = grid_groups(&kernel->grid, elements), parts = (size_t)ceil(bytes / slice);
    parts = MIN(parts, groups);
    for (size_t part = 0; part < parts; part++) {
        if (self->work > 0 && self->work + bytes / (double)parts > slice && !end_slice(self))
            return false;
        self->work += bytes / (double)parts;
        size_t first = groups * part / parts;
        self->step.first_group = (cl_uint)first;
        *(struct build_args *)call.arguments = self->step;
        if (!program_launch(kernel->program, self->queue, call, groups * (part + 1) / parts - first,
                            kernel->grid.group, self->error))
            return false;
    }
    return true;
}

static bool fill(const struct builder *self, cl_mem buffer, const void *pattern, size_t each,
                 size_t size)
{
    return opencl_ok(
        clEnqueueFillBuffer(self->queue, buffer, pattern, each, 0, size, 0, NULL, NULL), BUILDING,
        self->error);
}

/* ---- Splitting ---- */

/* Finds each segment's axis and median, and where each of its shares goes. */
static bool plan_splits(struct builder *self)
{
    const struct tree_shape *shape = &self->tree->shape;
    size_t points = shape->points, key_size = scalar_size(shape->type);
    size_t segments = ((points - 1) >> self->step.size_bits) + 1;
    size_t blocks = ((points - 1) >> SPLIT_BLOCK_BITS) + 1;
    double pass = (double)(points * key_size),
           gather = moves_rows(shape) ? 0 : (double)points * GATHER;
    if (!launch(self, segments,
                (double)((segments << sample_bits(shape->points, shape->axes)) *
                         (shape->axes * key_size + GATHER)),
                CALL(choose_axes, .build = {0})))
        return false;
    if (self->step.size_bits <= SMALL_SEGMENT_BITS)
        return launch(self, segments, gather + 2 * pass, CALL(find_medians, .build = {0}));

    bool ok = true;
    for (cl_uint shift = 8 * (cl_uint)key_size; ok && shift > 0;) {
        shift -= RADIX_BITS;
        ok = launch(self, blocks, gather + pass, CALL(count_digits, .shift = shift)) &&
             launch(self, segments, (double)(segments * sizeof(struct split)),
                    CALL(narrow_medians, .shift = shift));
        gather = 0; /* only the first pass gathers */
    }
    return ok && launch(self, blocks, pass, CALL(count_sides, .build = {0})) &&
           launch(self, segments, (double)points / SPLIT_SHARE * GATHER,
                  CALL(sum_sides, .build = {0}));
}

static bool split_level(struct builder *self, uint32_t level)
{
    const struct tree_shape *shape = &self->tree->shape;
    struct build_args *step = &self->step;
    step->size_bits = 2 * TILE_BITS + shape->height - level;
    size_t each =
        sizeof(cl_uint) + (moves_rows(shape) ? tree_row_size(shape) : scalar_size(shape->type));
    cl_mem planes = level < shape->split_levels ? self->tree->parts[TREE_SPLITS] : NULL;
    if (!plan_splits(self) ||
        !launch(self, howmany((size_t)shape->points, SPLIT_SHARE),
                2.0 * shape->points * (double)each,
                CALL(move_points, .next_rows = self->next_rows, .next_order = self->next_order,
                     .planes = planes, .first_plane = 1U << level)))
        return false;

    cl_mem order = self->scratch[SCRATCH_ORDER], rows = step->rows;
    step->order = self->next_order;
    self->next_order = step->order == order ? self->tree->parts[TREE_IDS] : order;
    if (moves_rows(shape)) {
        step->rows = self->next_rows;
        self->next_rows = rows;
    }
    return true;
}

/* The tree's own tiles and ids serve as scratch. What moves goes to and fro, so it starts in the
 * place from which it will end outside them. */
static bool place_rows(struct builder *self)
{
    const struct tree_shape *shape = &self->tree->shape;
    cl_mem points = self->scratch[SCRATCH_POINTS], tiles = self->tree->parts[TREE_TILES];
    bool is_odd = shape->height % 2 == 1,
         in_tiles = shape->rotated || (moves_rows(shape) && is_odd);
    self->step = (struct build_args){
        .point_count = shape->points,
        .splits = self->scratch[SCRATCH_SPLITS],
        .keys = self->scratch[SCRATCH_KEYS],
        .sides = self->scratch[SCRATCH_SIDES],
    };
    self->next_order = is_odd ? self->scratch[SCRATCH_ORDER] : self->tree->parts[TREE_IDS];
    self->next_rows = !moves_rows(shape) ? NULL : in_tiles ? points : tiles;
    cl_mem rows = in_tiles ? tiles : points;
    bool ok = (!shape->rotated && !moves_rows(shape)) ||
              launch(self, shape->points,
                     (double)shape->part_size[TREE_TILES] * (shape->rotated ? MAX_AXES : 2),
                     CALL(make_rows, .basis = self->tree->parts[TREE_BASIS], .points = points,
                          .made = rows));
    self->step.rows = rows;
    return ok;
}

static bool split_all(struct builder *self)
{
    const struct tree_shape *shape = &self->tree->shape;
    /* Where there is nothing to the right, every query goes left. */
    double no_plane[2] = {0};
    scalar_set(shape->type, no_plane, 0, INFINITY);
    bool ok = fill(self, self->tree->parts[TREE_SPLITS], no_plane, 2 * scalar_size(shape->type),
                   shape->part_size[TREE_SPLITS]) &&
              place_rows(self);
    for (uint32_t level = 0; ok && level < shape->height; level++)
        ok = split_level(self, level);
    double each_level = (double)(shape->axes * scalar_size(shape->type) + GATHER);
    return ok && launch(self, shape->leaves, TILE_BITS * each_level * shape->points,
                        CALL(split_leaves, .sources = self->scratch[SCRATCH_KEYS]));
}

/* ---- Tiles and boxes ---- */

/* Makes the boxes of the nodes from `first` to before `end`: each around a segment of the points.
 */
static bool bound_points(struct builder *self, cl_mem points, cl_uint axes, enum tree_part part,
                         cl_uint first, cl_uint end)
{
    const struct tree_shape *shape = &self->tree->shape;
    self->step.size_bits = part == TREE_BOXES ? TILE_BITS : 2 * TILE_BITS;
    return launch(self, (size_t)(end - first) * TILE * axes,
                  (double)shape->points * (double)(axes * scalar_size(shape->type) + GATHER),
                  CALL(bound_points, .sources = self->scratch[SCRATCH_KEYS], .points = points,
                       .axes = axes, .boxes = self->tree->parts[part], .first_box = first * TILE,
                       .box_count = (end - first) * TILE));
}

/* Makes the boxes of all nodes before `end`, from the deepest up. */
static bool bound_nodes(struct builder *self, cl_uint axes, enum tree_part part, cl_uint end)
{
    const struct tree_shape *shape = &self->tree->shape;
    bool ok = true;
    for (; ok && end > 0; end = (end - 1) / TILE) {
        cl_uint first = (end - 1) / TILE, count = (end - first) * TILE;
        ok = launch(self, (size_t)count * axes, (double)count * axes * TILE * GATHER,
                    CALL(bound_nodes, .axes = axes, .boxes = self->tree->parts[part],
                         .box_ids = self->tree->parts[TREE_BOX_IDS], .first_box = first * TILE,
                         .box_count = count, .node_count = shape->first_leaf + shape->leaves));
    }
    return ok;
}

/* Scattered writes are several times as fast within the device's cache. So they go in passes, each
 * for a range of ids, if a few such are enough. */
static bool write_positions(struct builder *self)
{
    const struct device_tree *tree = self->tree;
    size_t points = tree->shape.points, size = tree->rows * sizeof(cl_uint);
    size_t passes = howmany(size, CACHED_WRITES);
    passes = passes > MAX_POSITION_PASSES ? 1 : passes;
    bool ok = tree->rows == points || fill(self, tree->positions, &none, sizeof none, size);
    for (size_t pass = 0; ok && pass < passes; pass++) {
        size_t first = tree->rows * pass / passes, end = tree->rows * (pass + 1) / passes;
        ok =
            launch(self, howmany(points, 4), (double)(end - first) * GATHER,
                   CALL(write_positions, .ids = tree->parts[TREE_IDS], .positions = tree->positions,
                        .first_id = (cl_uint)first, .id_count = (cl_uint)(end - first)));
    }
    return ok;
}

/* The tiles' boxes come first, as the tiles replace a rotated tree's projections. */
static bool write_tree(struct builder *self)
{
    const struct device_tree *tree = self->tree;
    const struct tree_shape *shape = &tree->shape;
    cl_mem points = self->scratch[SCRATCH_POINTS];
    cl_uint leaves = shape->first_leaf;
    if (!bound_points(self, self->step.rows, shape->axes, TREE_BOXES, leaves,
                      leaves + shape->leaves) ||
        !fill(self, tree->parts[TREE_BOX_IDS], &none, sizeof none,
              shape->part_size[TREE_BOX_IDS]) ||
        !launch(self, (size_t)shape->tiles * TILE,
                2.0 * shape->points * (double)(tree_row_size(shape) + GATHER),
                CALL(write_tiles, .sources = self->scratch[SCRATCH_KEYS], .points = points,
                     .row_ids = self->scratch[SCRATCH_ROW_IDS], .tiles = tree->parts[TREE_TILES],
                     .ids = tree->parts[TREE_IDS], .box_ids = tree->parts[TREE_BOX_IDS],
                     .first_leaf = leaves)) ||
        !write_positions(self) || !bound_nodes(self, shape->axes, TREE_BOXES, leaves))
        return false;
    if (shape->part_size[TREE_PLAIN_BOXES] == 0)
        return true;
    cl_uint parents = (leaves - 1) / TILE;
    return bound_points(self, points, shape->dimensions, TREE_PLAIN_BOXES, parents, leaves) &&
           bound_nodes(self, shape->dimensions, TREE_PLAIN_BOXES, parents);
}

/* ---- The builder ---- */

/* Makes the tree's arrays, and the scratch, that are still missing and have a size. */
static bool allocate(struct builder *self, const size_t *part_sizes, const size_t *scratch_sizes)
{
    cl_context context = self->target.device->context;
    return opencl_ok(
               opencl_claim_all(context, self->queue, part_sizes, self->tree->parts, TREE_PARTS),
               BUILDING, self->error) &&
           opencl_ok(
               opencl_claim_all(context, self->queue, scratch_sizes, self->scratch, SCRATCHES),
               BUILDING, self->error);
}

static bool upload_points(struct builder *self, const struct points *points)
{
    const struct tree_shape *shape = &self->tree->shape;
    size_t parts[TREE_PARTS] = {[TREE_BASIS] = shape->part_size[TREE_BASIS],
                                [TREE_PERIODS] = shape->part_size[TREE_PERIODS]};
    size_t scratch[SCRATCHES] = {[SCRATCH_POINTS] = shape->part_size[TREE_TILES],
                                 [SCRATCH_ROW_IDS] =
                                     points->ids != NULL ? points->count * sizeof *points->ids : 0};
    double periods[MAX_DIMENSIONS];
    if (shape->periodic)
        scalar_convert(shape->type, periods, SCALAR_F64, points->space.periods, shape->dimensions);
    void *basis = malloc(parts[TREE_BASIS] + 1);
    bool ok = (basis != NULL && (!shape->rotated || pca_fit(points, basis))) ||
              error_no_memory(self->error);
    ok = ok && allocate(self, parts, scratch) && end_slice(self);
    const struct copy copies[] = {
        {self->scratch[SCRATCH_POINTS], points->values, points->count * points_row_size(points)},
        {self->scratch[SCRATCH_ROW_IDS], points->ids, scratch[SCRATCH_ROW_IDS]},
        {self->tree->parts[TREE_BASIS], basis, parts[TREE_BASIS]},
        {self->tree->parts[TREE_PERIODS], periods, parts[TREE_PERIODS]},
    };
    ok = ok && copy_arrays(self->target.device, TO_DEVICE, copies, sizeof copies / sizeof *copies,
                           self->cancel, self->error);
    free(basis);
    return ok;
}

static void destroy(struct builder *self)
{
    if (self->queue != NULL) {
        if (self->tree != NULL) /* the build failed, and may have left work there */
            clFinish(self->queue);
        clReleaseCommandQueue(self->queue);
    }
    for (enum scratch nth = 0; nth < SCRATCHES; nth++)
        opencl_release(self->scratch[nth]);
    device_tree_destroy(self->tree);
    program_set_release(&self->kernels.programs);
    free(self);
}

struct builder *builder_create(struct target target, const struct points *points, bool rotated,
                               const atomic_bool *cancel, struct error *error)
{
    struct builder *self = malloc(sizeof *self);
    struct device_tree *tree = self != NULL ? malloc(sizeof *tree) : NULL;
    if (tree == NULL) {
        free(self);
        error_no_memory(error);
        return NULL;
    }
    *tree = (struct device_tree){.device = target.device,
                                 .shape = tree_shape(&points->space, points->count, rotated),
                                 .rows = points->rows};
    *self = (struct builder){target, .tree = tree, .cancel = cancel, .error = error};
    cl_int status;
    self->queue = clCreateCommandQueue(target.device->context, target.device->info.id, 0, &status);
    if (opencl_ok(status, BUILDING, error) && compile_kernels(self, tree->shape) &&
        upload_points(self, points))
        return self;
    destroy(self);
    return NULL;
}

struct device_tree *builder_finish(struct builder *self)
{
    if (self == NULL)
        return NULL;
    struct device_tree *tree = self->tree;
    size_t scratch[SCRATCHES];
    measure_scratch(&tree->shape, scratch);
    scratch[SCRATCH_ROW_IDS] = 0;
    bool ok = allocate(self, tree->shape.part_size, scratch) &&
              opencl_ok(opencl_claim(tree->device->context, self->queue,
                                     tree->rows * sizeof(cl_uint), &tree->positions),
                        BUILDING, self->error) &&
              split_all(self) && write_tree(self) && end_slice(self);
    self->tree = ok ? NULL : tree;
    destroy(self);
    return ok ? tree : NULL;
}
