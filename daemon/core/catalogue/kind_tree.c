/* The points of a tree. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/resources.h"
#include "daemon/core/catalogue/kind.h"
#include "daemon/core/catalogue/reserve.h"
#include "daemon/index/points.h"
#include "daemon/server/protobuf/fields.h"

static struct index_size size_of(struct tree_shape shape, uint32_t rows, bool is_growing)
{
    return (struct index_size){dataset_shape_of_tree(shape, rows), tree_build_size(&shape),
                               .is_growing = is_growing};
}

/* A box in which nothing wraps is no box. */
static bool copy_box(struct index *index, const Knnd__UploadBegin *begin, struct error *error)
{
    bool wraps = false;
    for (size_t j = 0; j < begin->n_box; j++)
        wraps |= begin->box[j] != INFINITY;
    if (!wraps)
        return true;
    index->data.periods = malloc(begin->n_box * sizeof *begin->box);
    if (index->data.periods == NULL)
        return error_no_memory(error);
    memcpy(index->data.periods, begin->box, begin->n_box * sizeof *begin->box);
    return true;
}

static bool begin(struct upload *upload, const Knnd__UploadBegin *asked, struct error *error)
{
    struct index *index = upload->index;
    struct space *space = &index->data.space;
    index->data.kind = &kdtree_kind;
    enum metric metric;
    if (!metric_from_wire(asked->metric, &metric, error))
        return false;
    if (asked->gram != 0)
        return FAIL(error, ERROR_INVALID, "only text has n-grams");
    if (!type_from_wire(asked->dtype, &upload->type, error) || !copy_box(index, asked, error) ||
        !space_init(space, metric, upload->type, asked->dimensions, index->data.periods, error) ||
        !dataset_set_unit(&index->data, asked->coordinate_unit, error))
        return false;
    upload->points.space = *space;
    upload->skip_invalid = asked->skip_invalid;

    uint32_t rows = (uint32_t)asked->expected_rows, certain = asked->skip_invalid ? 0 : rows;
    const struct index_size expected =
        size_of(tree_shape(space, certain, false), rows, certain == 0);
    return core_supports(upload->core, space, error) && index_would_fit(index, &expected, error);
}

static bool append(struct upload *upload, const Knnd__UploadPiece *piece, struct error *error)
{
    struct points *points = &upload->points;
    size_t row_size = space_columns(&points->space) * scalar_size(upload->type), rows;
    if (piece->lengths.len > 0 || piece->columns.len > 0)
        return FAIL(error, ERROR_INVALID, "only rows to match have lengths or columns");
    return rows_from_wire(&piece->coordinates, row_size, &rows, error) &&
           points_append(points, upload->type, piece->coordinates.data, rows, upload->skip_invalid,
                         error);
}

static struct index_size size(const struct upload *upload)
{
    const struct points *points = &upload->points;
    return size_of(tree_shape(&points->space, points->count, false), points->rows, true);
}

/* Periodic coordinates are hashed in [0, period) where that rounds nothing, so that points
 * which 1.0 stored exactly keep the generation that it gave them. */
static uint64_t hash_coordinates(struct points *points, uint64_t seed)
{
    const struct space *space = &points->space;
    if (space->periods != NULL)
        space_uncentre(space, points->values, points->count);
    uint64_t hash =
        XXH3_64bits_withSeed(points->values, points->count * points_row_size(points), seed);
    if (space->periods != NULL)
        space_centre(space, points->values, points->count);
    return hash;
}

void harvest_set_generation(struct dataset *data, struct points *points)
{
    const struct space *space = &points->space;
    const uint32_t options[] = {type_to_wire(space->type), space->dimensions,
                                metric_to_wire(space->metric)};
    uint64_t hash = XXH3_64bits(options, sizeof options);
    if (space->is_widened)
        hash = XXH3_64bits_withSeed(&space->is_widened, sizeof space->is_widened, hash);
    if (space->periods != NULL)
        hash = XXH3_64bits_withSeed(space->periods, space->dimensions * sizeof(double), hash);
    hash = XXH3_64bits_withSeed(points->ids, points->count * sizeof *points->ids, hash);
    dataset_set_generation(data, points->rows, hash_coordinates(points, hash));
}

static bool build_tree(void *context, struct error *error)
{
    struct upload *upload = context;
    struct dataset *data = &upload->index->data;
    harvest_set_generation(data, &upload->points);
    data->tree = tree_build(&upload->points, upload->size.shape.tree.rotated, cores_available(),
                            &upload->cancel, error);
    points_clear(&upload->points);
    return data->tree != NULL;
}

#define UNDERFLOW_REMEDY \
    "scale the coordinates up, round them, or use the manhattan or chebyshev metric"

static bool widen(struct upload *upload, const char *cause, struct error *error)
{
    struct index *index = upload->index;
    struct points *points = &upload->points;
    const struct space wide = space_widened(points->space);
    if (!core_supports(upload->core, &wide, error))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "%s, so squared distances may underflow in f32, and %s has no "
                    "float64: " UNDERFLOW_REMEDY,
                    cause, upload->core->engine->name);
    const struct index_size wider =
        size_of(tree_shape(&wide, points->count, false), points->rows, true);
    if (!index_reserve(index, &wider, error)) {
        error_wrap(error, "%s, so the index must be f64", cause);
        return false;
    }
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
    enum tristate rotation = upload->core->engine->rotation;
    upload->size = size_of(tree_choose_shape(&upload->points, rotation, cores_available()),
                           upload->points.rows, false);
    return index_load(upload->index, &upload->size, build_tree, upload, error);
}

const struct harvest harvest_of_points = {begin, append, size, build};
