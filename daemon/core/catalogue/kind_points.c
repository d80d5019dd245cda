/* The kinds of index that hold points. Those are collected, checked for underflow, and built into a
 * k-d tree or a flat index, either of which can be cut into chunks. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL /* so that a hash's state may lie on the stack */
#include <xxhash.h>

#include "base/log.h"
#include "base/resources.h"
#include "daemon/core/catalogue/kind.h"
#include "daemon/index/flat/flat.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/index/kdtree/chunk.h"

/* The numbers need not agree, as the codes also count what is not a metric of points. */
static const enum metric_code metric_codes[METRICS] = {
    [METRIC_EUCLIDEAN] = METRIC_CODE_EUCLIDEAN, [METRIC_MANHATTAN] = METRIC_CODE_MANHATTAN,
    [METRIC_CHEBYSHEV] = METRIC_CODE_CHEBYSHEV, [METRIC_COSINE] = METRIC_CODE_COSINE,
    [METRIC_SPHERE] = METRIC_CODE_SPHERE,       [METRIC_DOT] = METRIC_CODE_DOT,
};

/* ---- Placement ---- */

static bool has_f64(const struct engine *engine)
{
    bool any = false;
    EACH_DEVICE (device, engine_devices(engine))
        any |= engine->devices[device].has_f64;
    return any;
}

static bool check_support(const struct index *index, struct error *error)
{
    const struct engine *engine = index_engine(index);
    const struct space *space = &index->data.space;
    return space->type == SCALAR_F32 || has_f64(engine) ||
           FAIL(error, ERROR_UNSUPPORTED, "%s has no float64: %s", engine->name,
                space->metric == METRIC_SPHERE ? "the sphere metric needs it"
                                               : "load the points as f32");
}

/* For its conversions, a device has each row's position and label too. A chunk has no rows. */
static uint64_t footprint(struct engine *engine, unsigned device, const struct dataset_shape *shape)
{
    const struct device_caps *caps = &engine->devices[device];
    uint64_t rows = caps->min_converted > 0 ? shape->rows : 0;
    uint64_t positions = rows * sizeof(uint32_t),
             labels = shape->is_labelled ? rows * sizeof(int64_t) : 0;
    if (MAX(positions, labels) > caps->largest_part)
        return UINT64_MAX;
    return engine->footprint(engine, device, &shape->tree) + positions + labels;
}

static void precompile(struct engine *engine, const struct dataset_shape *shape,
                       const struct placement *placement)
{
    const struct tree_shape on_device =
        placement->chunks > 0 ? chunk_shape(&shape->tree, placement->chunk_leaves, 0) : shape->tree;
    EACH_DEVICE (device, placement->devices)
        engine->prepare(engine, device, &on_device, &(struct error){0});
}

/* ---- Collecting points ---- */

static bool find_metric(enum metric_code code, enum metric *metric, struct error *error)
{
    for (*metric = 0; *metric < METRICS; ++*metric) {
        if (metric_codes[*metric] == code)
            return true;
    }
    return FAIL(error, ERROR_UNSUPPORTED, "this server does not know metric %d", (int)code);
}

static struct index_size size_of(struct tree_shape shape, uint32_t rows, bool is_growing)
{
    /* A flat index keeps the points' own memory. */
    uint64_t build_size = shape.flat ? shape.points * sizeof(uint32_t) : tree_build_size(&shape);
    return (struct index_size){dataset_shape_of_tree(shape, rows), build_size,
                               .is_growing = is_growing};
}

/* Until the points are all there, they count as a tree if they could become one. */
static struct tree_shape likely_shape(const struct upload *upload, const struct space *space,
                                      uint32_t points)
{
    return flat_is_certain(space, upload->shape_choice.flatness) ? flat_shape(space, points)
                                                                 : tree_shape(space, points, false);
}

/* A box in which nothing wraps is no box. */
static bool copy_box(struct index *index, const struct upload_spec *spec, struct error *error)
{
    bool wraps = false;
    for (size_t j = 0; j < spec->box_count; j++)
        wraps |= spec->box[j] != INFINITY;
    if (!wraps)
        return true;
    index->data.periods = malloc(spec->box_count * sizeof *spec->box);
    if (index->data.periods == NULL)
        return error_no_memory(error);
    memcpy(index->data.periods, spec->box, spec->box_count * sizeof *spec->box);
    return true;
}

static bool begin(struct upload *upload, const struct upload_spec *spec, struct error *error)
{
    struct index *index = upload->index;
    struct space *space = &index->data.space;
    enum metric metric;
    if (!find_metric(spec->metric, &metric, error))
        return false;
    if (spec->gram != 0)
        return FAIL(error, ERROR_INVALID, "only text has n-grams");
    if (!dtype_to_scalar(spec->dtype, &upload->input_type, error) ||
        !copy_box(index, spec, error) ||
        !space_init(space, metric, upload->input_type, spec->dimensions, index->data.periods,
                    error) ||
        !dataset_set_unit(&index->data, spec->coordinate_unit, error))
        return false;
    upload->points.space = *space;
    upload->skip_invalid = spec->skip_invalid;
    upload->shape_choice = upload->core->engine->shape_choice;
    if (spec->wants_tree)
        upload->shape_choice.flatness = TRISTATE_NEVER;

    uint32_t rows = (uint32_t)spec->expected_rows, certain = spec->skip_invalid ? 0 : rows;
    const struct index_size expected =
        size_of(likely_shape(upload, space, certain), rows, certain == 0);
    return check_support(index, error) && index_would_fit(index, &expected, error) &&
           (points_reserve(&upload->points, certain) || error_no_memory(error));
}

static bool append(struct upload *upload, const struct upload_piece *piece, struct error *error)
{
    struct points *points = &upload->points;
    size_t row_size = space_columns(&points->space) * scalar_size(upload->input_type), rows;
    if (piece->lengths.size > 0 || piece->columns.size > 0)
        return FAIL(error, ERROR_INVALID, "only rows to match have lengths or columns");
    return count_rows(piece->coordinates, row_size, &rows, error) &&
           points_append(points, upload->input_type, piece->coordinates.data, rows,
                         upload->skip_invalid, error);
}

static struct index_size size_so_far(const struct upload *upload)
{
    const struct points *points = &upload->points;
    return size_of(likely_shape(upload, &points->space, points->count), points->rows, true);
}

/* ---- Building ---- */

/* Values are hashed this many at a time, which stay in the cache. */
#define HASH_BLOCK ((size_t)8 * MAX_DIMENSIONS)

static uint64_t hash_ids(const struct points *points, uint64_t seed)
{
    XXH3_state_t state = {0};
    XXH3_64bits_reset_withSeed(&state, seed);
    for (size_t first = 0; first < points->count; first += HASH_BLOCK) {
        uint32_t ids[HASH_BLOCK];
        size_t count = MIN(points->count - first, HASH_BLOCK);
        for (size_t i = 0; i < count; i++)
            ids[i] = points_id(points, first + i);
        XXH3_64bits_update(&state, ids, count * sizeof *ids);
    }
    return XXH3_64bits_digest(&state);
}

/* Periodic coordinates are hashed in [0, period) where that rounds nothing, so that points
 * which 1.0 stored exactly keep the generation that it gave them. */
static uint64_t hash_coordinates(const struct points *points, uint64_t seed)
{
    const struct space *space = &points->space;
    if (space->periods == NULL)
        return XXH3_64bits_withSeed(points->values, points->count * points_row_size(points), seed);
    XXH3_state_t state = {0};
    XXH3_64bits_reset_withSeed(&state, seed);
    for (size_t first = 0, count; first < points->count; first += count) {
        double block[HASH_BLOCK];
        count = MIN(points->count - first, HASH_BLOCK / space->dimensions);
        memcpy(block, points_row(points, first), count * points_row_size(points));
        space_uncentre(space, block, count);
        XXH3_64bits_update(&state, block, count * points_row_size(points));
    }
    return XXH3_64bits_digest(&state);
}

static void set_generation(struct dataset *data, const struct points *points)
{
    const struct space *space = &points->space;
    const uint32_t options[] = {dtype_of_scalar(space->type), space->dimensions,
                                metric_codes[space->metric]};
    uint64_t hash = XXH3_64bits(options, sizeof options);
    if (space->is_widened)
        hash = XXH3_64bits_withSeed(&space->is_widened, sizeof space->is_widened, hash);
    if (space->periods != NULL)
        hash = XXH3_64bits_withSeed(space->periods, space->dimensions * sizeof(double), hash);
    dataset_set_generation(data, points->rows, hash_coordinates(points, hash_ids(points, hash)));
}

/* The hash takes one core as long as a device's whole build or upload, so they go side by side. */
struct hasher {
    struct dataset *data;
    struct points points; /* their arrays are borrowed */
    pthread_t thread;
    bool has_thread;
};

static void *hash_points(void *context)
{
    struct hasher *hasher = context;
    set_generation(hasher->data, &hasher->points);
    return NULL;
}

static void hasher_start(struct hasher *hasher, const struct upload *upload)
{
    *hasher = (struct hasher){&upload->index->data, .points = upload->points};
    hasher->has_thread = pthread_create(&hasher->thread, NULL, hash_points, hasher) == 0;
}

static void hasher_finish(struct hasher *hasher)
{
    if (hasher->has_thread)
        pthread_join(hasher->thread, NULL);
    else
        hash_points(hasher);
}

/* Sets the index's `built`, if a device that is to hold the whole tree can build it. The host
 * builds the same tree, so a failure here is no error. */
static void build_on_device(struct upload *upload)
{
    struct index *index = upload->index;
    struct engine *engine = upload->core->engine;
    const struct tree_shape *shape = &upload->size.shape.tree;
    if (engine->build_size == NULL || index->placement.chunks > 0)
        return;
    EACH_DEVICE (device, index->placement.devices & monitor_healthy(&upload->core->monitor)) {
        uint64_t scratch = engine->build_size(engine, device, shape);
        if (scratch == 0 || !index_reserve_scratch(index, device, scratch))
            continue;
        struct error error;
        index->built =
            engine->build(engine, device, &upload->points, shape->rotated, &upload->cancel, &error);
        index_release_scratch(index, device, scratch);
        if (index->built == NULL && error.code != ERROR_CANCELLED)
            log_warning("building %s on the host: %s", index->name, error.message);
        return;
    }
}

static bool build_tree(void *context, struct error *error)
{
    struct upload *upload = context;
    struct index *index = upload->index;
    struct hasher hasher;
    hasher_start(&hasher, upload);
    build_on_device(upload);
    if (index->built == NULL)
        index->data.tree = tree_build(&upload->points, upload->size.shape.tree.rotated,
                                      cores_available(), &upload->cancel, error);
    hasher_finish(&hasher);
    points_clear(&upload->points); /* first, so that the host never holds both */
    if (index->built != NULL)
        index->data.tree = upload->core->engine->fetch(index->built, &upload->cancel, error);
    return index->data.tree != NULL;
}

static bool build_flat(void *context, struct error *error)
{
    struct upload *upload = context;
    upload->index->data.tree = flat_adopt(&upload->points, cores_available(), error);
    return upload->index->data.tree != NULL;
}

static bool load_flat(struct upload *upload, struct error *error)
{
    struct hasher hasher;
    points_trim(&upload->points);
    hasher_start(&hasher, upload);
    bool ok = index_load(upload->index, &upload->size, build_flat, upload, error);
    hasher_finish(&hasher);
    points_clear(&upload->points);
    return ok;
}

#define UNDERFLOW_REMEDY \
    "scale the coordinates up, round them, or use the manhattan or chebyshev metric"

static bool widen(struct upload *upload, const char *cause, struct error *error)
{
    struct index *index = upload->index;
    struct points *points = &upload->points;
    const struct space wide = space_widened(points->space);
    if (!has_f64(upload->core->engine))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "%s, so squared distances may underflow in f32, and %s has no "
                    "float64: " UNDERFLOW_REMEDY,
                    cause, upload->core->engine->name);
    const struct index_size wider =
        size_of(likely_shape(upload, &wide, points->count), points->rows, true);
    if (!index_reserve(index, &wider, error))
        return FAIL_IN(error, "%s, so the index must be f64", cause);
    if (!points_widen(points))
        return error_no_memory(error);
    index->data.space = wide;
    log_line("widening %s to f64: %s", index->name, cause);
    return true;
}

/* In f64, the square of any gap between f32 values is normal. */
static bool avoid_underflow(struct upload *upload, struct error *error)
{
    struct underflow underflow;
    if (!underflow_find(&underflow, &upload->points, &upload->cancel, error))
        return false;
    if (!underflow.found)
        return true;
    if (upload->points.space.type == SCALAR_F32)
        return widen(upload, underflow.cause, error);
    return FAIL(error, ERROR_INVALID,
                "%s, so squared distances may underflow even in f64: " UNDERFLOW_REMEDY,
                underflow.cause);
}

static bool build(struct upload *upload, struct error *error)
{
    if (!avoid_underflow(upload, error))
        return false;
    const struct tree_shape shape =
        tree_choose_shape(&upload->points, upload->shape_choice, cores_available());
    upload->index->data.kind = kind_of_tree(&shape);
    upload->size = size_of(shape, upload->points.rows, false);
    return shape.flat ? load_flat(upload, error)
                      : index_load(upload->index, &upload->size, build_tree, upload, error);
}

/* ---- Migration: periodic axes that are not centred, and squared gaps that underflow ---- */

static bool make_room_to_widen(struct migration *self, const struct points *points)
{
    const struct engine *engine = index_engine(self->index);
    const struct space wide = space_widened(points->space);
    bool rotated = self->index->data.tree->shape.rotated;
    self->is_blocked = true;
    if (points->space.type == SCALAR_F64)
        return FAIL(&self->obstacle, ERROR_INVALID, "no type is wider than f64");
    if (!has_f64(engine))
        return FAIL(&self->obstacle, ERROR_UNSUPPORTED, "%s has no float64", engine->name);
    return migration_resize(
        self, dataset_shape_of_tree(tree_shape(&wide, points->count, rotated), points->rows));
}

static bool migrate_underflow(struct migration *self, struct points *points, struct error *error)
{
    struct underflow underflow;
    if (!underflow_find(&underflow, points, self->cancel, error))
        return false;
    if (!underflow.found)
        return true;
    self->defect = "points whose squared distances may underflow";
    if (!make_room_to_widen(self, points))
        return true;
    if (!points_widen(points))
        return error_no_memory(error);
    self->index->data.space = points->space;
    set_generation(&self->index->data, points);
    return true;
}

static bool rebuild_tree(struct migration *self, const struct points *points, struct error *error)
{
    struct dataset *data = &self->index->data;
    bool rotated = data->tree->shape.rotated;
    tree_destroy(data->tree);
    data->tree = tree_build(points, rotated, cores_available(), self->cancel, error);
    return data->tree != NULL;
}

/* Centred points must be split afresh: a box that held period / 2 would span the whole axis. */
static bool migrate(struct migration *self, struct error *error)
{
    const struct dataset *data = &self->index->data;
    const struct tree *tree = data->tree;
    size_t values = tree->shape.part_size[TREE_TILES] / scalar_size(tree->shape.type);
    if (!self->is_uncentred &&
        !underflow_is_possible(&data->space, tree->parts[TREE_TILES], values))
        return true;

    struct points points = {.space = data->space};
    bool ok = tree_read_points(tree, &points) || error_no_memory(error);
    if (ok && self->is_uncentred) {
        self->defect = "periodic axes that are not centred";
        space_centre(&points.space, points.values, points.count);
    }
    ok = ok && migrate_underflow(self, &points, error);
    if (ok && (self->is_uncentred || points.space.type != tree->shape.type))
        ok = rebuild_tree(self, &points, error);
    points_clear(&points);
    return ok;
}

/* ---- Describing ---- */

static void describe(const struct dataset *data, struct index_info *info)
{
    const struct space *space = &data->space;
    info->dtype = dtype_of_scalar(space->type);
    info->metric = metric_codes[space->metric];
    info->dimensions = space_columns(space);
    info->points = data->tree->shape.points;
    info->rows = data->tree->rows;
    info->is_flat = data->tree->shape.flat;
    info->box = data->periods;
    info->coordinate_unit = data->coordinate_unit;
    info->has_bounds = space_keeps_columns(space) && info->points > 0;
    if (!info->has_bounds)
        return;
    boxes_extent(data->tree, info->lowest, info->highest);
    /* A widened index wraps its values in f64, but its histograms see them as in f32. */
    for (size_t j = 0; space->is_widened && j < space->dimensions; j++) {
        info->lowest[j] = uncentred(SCALAR_F32, info->lowest[j], space_period(space, j));
        info->highest[j] = uncentred(SCALAR_F32, info->highest[j], space_period(space, j));
    }
}

static bool refuse_query(const struct index *index, struct error *error)
{
    return FAIL(error, ERROR_INVALID,
                "index '%s' is a %s index of points, which has no matches: ask it for "
                "neighbours, or load it with the match metric",
                index->name, metric_name(index->data.space.metric));
}

const struct kind_ops point_ops = {
    .begin = begin,
    .append = append,
    .size_so_far = size_so_far,
    .build = build,
    .has_chunks = true,
    .footprint = footprint,
    .precompile = precompile,
    .check_support = check_support,
    .migrate = migrate,
    .describe = describe,
    .refuse_query = refuse_query,
};
