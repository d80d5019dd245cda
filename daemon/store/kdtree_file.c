/* A k-d tree in a file: its header fields, its arrays, and their validation. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/pool.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/index/kdtree/pca.h"
#include "daemon/store/format.h"

_Static_assert(TILE == 32 && MAX_AXES == 12 && MAX_SPLIT_LEVELS == 13,
               "stored files have these: another tree needs another version of the format");

/* ---- The header ---- */

static const uint32_t type_codes[] = {[SCALAR_F32] = 1, [SCALAR_F64] = 2};
static const uint32_t metric_codes[METRICS] = {
    [METRIC_EUCLIDEAN] = 1, [METRIC_MANHATTAN] = 2, [METRIC_CHEBYSHEV] = 3,
    [METRIC_COSINE] = 4,    [METRIC_SPHERE] = 5,    [METRIC_DOT] = 6,
};

/* Whether it is finite and not negative. */
static bool is_amount(double value)
{
    return isfinite(value) && !signbit(value);
}

unsigned space_encode(struct file_header *header, const struct dataset *dataset)
{
    const struct space *space = &dataset->space;
    header->entries = dataset->tree->shape.points;
    header->dimensions = space->dimensions;
    header->type = type_codes[space->type];
    header->metric = metric_codes[space->metric];
    return (dataset->coordinate_unit[0] != '\0') * HAS_UNIT | space->is_widened * WIDENED;
}

static unsigned encode(struct file_header *header, const struct dataset *dataset)
{
    const struct tree_shape *shape = &dataset->tree->shape;
    const struct prune_stats *stats = &dataset->tree->prune_stats;
    header->leaves = stats->leaves;
    header->tiles = stats->tiles;
    header->margin_tiles = stats->margin_tiles;
    header->largest_margin = stats->largest_margin;
    return shape->periodic * (PERIODIC | CENTRED) | shape->rotated * ROTATED |
           space_encode(header, dataset);
}

/* Sets all but the periods, which are in the metadata. */
static bool decode_space(const struct file_header *header, struct space *space, struct error *error)
{
    uint32_t type = header->type, dimensions = header->dimensions;
    enum metric metric = 0;
    while (metric < METRICS && metric_codes[metric] != header->metric)
        metric++;
    if (metric == METRICS)
        return needs_newer_knnd(error, "metric", header->metric);
    if (type != type_codes[SCALAR_F32] && type != type_codes[SCALAR_F64])
        return needs_newer_knnd(error, "coordinate type", type);
    if (!header_check_dimensions(header, error))
        return false;

    *space = (struct space){type == type_codes[SCALAR_F32] ? SCALAR_F32 : SCALAR_F64, dimensions,
                            .metric = metric};
    space->is_widened = header->flags & WIDENED;
    if (space->is_widened && (space->type != SCALAR_F64 || metric != METRIC_EUCLIDEAN))
        return DAMAGED(error, "it is widened, but not euclidean in f64");
    if (metric == METRIC_SPHERE && (space->type != SCALAR_F64 || dimensions != 3))
        return DAMAGED(error, "its sphere is not of 3 dimensions in f64");
    return true;
}

bool space_decode(int fd, const struct file_header *header, struct dataset *dataset,
                  struct error *error)
{
    uint64_t rows = header->rows, points = header->entries;
    return decode_space(header, &dataset->space, error) &&
           metadata_read(fd, header, space_columns(&dataset->space), dataset, error) &&
           ((rows <= MAX_ROWS && points <= rows) ||
            DAMAGED(error, "it has %" PRIu64 " points in %" PRIu64 " rows", points, rows));
}

static bool decode_shape(const struct file_header *header, const struct space *space,
                         struct index_header *decoded, struct error *error)
{
    if (space->metric == METRIC_DOT)
        return DAMAGED(error, "it has a tree, which the dot metric does not allow");
    const struct tree_shape shape =
        tree_shape(space, (uint32_t)header->entries, header->flags & ROTATED);
    decoded->shape = dataset_shape_of_tree(shape, (uint32_t)header->rows);
    decoded->is_uncentred = shape.periodic && !(header->flags & CENTRED);
    if (shape.rotated && !tree_has_margins(&shape))
        return DAMAGED(error, "its tree is rotated, which its space does not allow");
    decoded->prune_stats = (struct prune_stats){header->leaves, header->tiles, header->margin_tiles,
                                                header->largest_margin};
    if (!is_amount(header->leaves) || !is_amount(header->tiles) ||
        !is_amount(header->margin_tiles) || !is_amount(header->largest_margin))
        return DAMAGED(error, "its estimate of effort is negative or not finite");
    return true;
}

static bool decode(int fd, const struct file_header *header, struct index_header *decoded,
                   struct dataset *dataset, struct error *error)
{
    return space_decode(fd, header, dataset, error) &&
           decode_shape(header, &dataset->space, decoded, error);
}

/* ---- The arrays ---- */

/* The parts lie in the order of their enum. The last, the periods, is in the metadata. */
static void list_sections(struct sections *sections, const struct dataset_shape *shape,
                          const struct dataset *dataset)
{
    const struct tree *tree = dataset->tree;
    for (enum tree_part part = 0; part < TREE_PERIODS; part++)
        sections_append(sections, shape->tree.part_size[part],
                        tree != NULL ? tree->parts[part] : NULL);
    sections_append(sections, shape->rows * sizeof(uint32_t),
                    tree != NULL ? tree->positions : NULL);
}

static bool allocate(const struct index_header *header, struct dataset *dataset)
{
    const struct tree_shape *shape = &header->shape.tree;
    struct tree *tree = dataset->tree = tree_allocate(shape, header->shape.rows);
    if (tree == NULL)
        return false;
    tree->prune_stats = header->prune_stats;
    if (shape->periodic)
        scalar_convert(shape->type, tree->parts[TREE_PERIODS], SCALAR_F64, dataset->periods,
                       shape->dimensions);
    return true;
}

/* ---- Validation ----
 *
 * It is not enough that every index is in range. The kernels stay out of padding only because it is
 * infinitely far. A radius list gets the room that a count of whole boxes found, so a wrong box
 * would overrun it, or leave it with ids that have no label. So every box is computed again. */

struct validation {
    const struct tree *tree;
    bool is_uncentred;
};

/* A box around nothing is padding. */
static bool check_side(struct boxes boxes, size_t box, size_t axis, struct span expected,
                       struct error *error)
{
    struct span side = boxes_get(boxes, box, axis);
    if (side.low != expected.low || side.high != MAX(expected.high, expected.low))
        return DAMAGED(error, "box %zu does not fit what is in it", box);
    return true;
}

static bool check_box_id(const struct tree *tree, size_t box, uint32_t smallest,
                         struct error *error)
{
    return boxes_of(tree).ids[box] == smallest || DAMAGED(error, "box %zu has the wrong id", box);
}

/* The leaves have boxes for tiles past the last, which have no points and no memory. */
struct tile {
    size_t box, first; /* the position of its first point */
    size_t points, lanes;
};

static struct tile tile_in(const struct tree_shape *shape, size_t box)
{
    size_t number = box - (size_t)shape->first_leaf * TILE, first = number * TILE;
    if (number >= shape->tiles)
        return (struct tile){box, first, 0, 0};
    return (struct tile){box, first, MIN(shape->points - first, TILE), TILE};
}

static bool check_ids(const struct tree *tree, struct tile tile, struct error *error)
{
    const uint32_t *ids = tree->parts[TREE_IDS];
    uint32_t smallest = NO_ID;
    for (size_t at = tile.first; at < tile.first + tile.lanes; at++) {
        uint32_t id = ids[at];
        if (at < tree->shape.points ? id >= tree->rows || tree->positions[id] != at : id != NO_ID)
            return DAMAGED(error, "position %zu has the wrong id", at);
        smallest = MIN(smallest, id);
    }
    return check_box_id(tree, tile.box, smallest, error);
}

/* Outside its period, a coordinate's key would not lie between its box's. */
static bool is_in_range(const struct validation *validation, double value, double period)
{
    if (isinf(period))
        return fabs(value) <= scalar_largest(validation->tree->shape.type);
    return validation->is_uncentred ? value >= 0 && value < period
                                    : 2 * value >= -period && 2 * value < period;
}

/* Sets a span for each dimension. */
static bool measure_points(const struct validation *validation, struct tile tile,
                           struct span *spans, struct error *error)
{
    const struct tree *tree = validation->tree;
    for (size_t j = 0; j < tree->shape.dimensions; j++) {
        size_t start = tile.first * tree->shape.dimensions + j * TILE;
        double period = tree_period(tree, j);
        struct span span = EMPTY_SPAN;
        for (size_t lane = 0; lane < tile.lanes; lane++) {
            double value = scalar_get(tree->shape.type, tree->parts[TREE_TILES], start + lane);
            if (lane < tile.points && is_in_range(validation, value, period))
                span = span_join(span, value, value);
            else if (lane < tile.points || value != INFINITY)
                return DAMAGED(error, "position %zu has a coordinate out of range",
                               tile.first + lane);
        }
        spans[j] = span;
    }
    return true;
}

/* Sets a span for each axis of the basis. */
static void measure_projected(const struct tree *tree, struct tile tile, struct span *spans)
{
    const struct tree_shape *shape = &tree->shape;
    for (size_t axis = 0; axis < shape->axes; axis++)
        spans[axis] = EMPTY_SPAN;
    for (size_t at = tile.first; at < tile.first + tile.points; at++) {
        union {
            float f32[MAX_DIMENSIONS];
            double f64[MAX_DIMENSIONS];
        } point;
        double projected[MAX_AXES];
        for (size_t j = 0; j < shape->dimensions; j++)
            scalar_set(shape->type, &point, j, tree_get(tree, at, j));
        pca_project(tree->parts[TREE_BASIS], shape->type, shape->dimensions, &point, projected);
        for (size_t axis = 0; axis < shape->axes; axis++) {
            double rounded = scalar_round(shape->type, projected[axis]);
            spans[axis] = span_join(spans[axis], rounded, rounded);
        }
    }
}

/* `spans` has room for two spans for each dimension. */
static bool check_leaf(const struct validation *validation, size_t node, struct span *spans,
                       struct error *error)
{
    const struct tree *tree = validation->tree;
    const struct tree_shape *shape = &tree->shape;
    struct span *whole = spans + shape->dimensions;
    for (size_t j = 0; j < shape->dimensions; j++)
        whole[j] = EMPTY_SPAN;

    for (size_t box = node * TILE; box < (node + 1) * TILE; box++) {
        struct tile tile = tile_in(shape, box);
        if (!check_ids(tree, tile, error) || !measure_points(validation, tile, spans, error))
            return false;
        for (size_t j = 0; j < shape->dimensions; j++)
            whole[j] = span_join(whole[j], spans[j].low, spans[j].high);
        if (shape->rotated)
            measure_projected(tree, tile, spans);
        for (size_t axis = 0; axis < shape->axes; axis++) {
            if (!check_side(boxes_of(tree), box, axis, spans[axis], error))
                return false;
        }
    }
    /* A leaf has no plain boxes within, so the one around it is checked here. */
    for (size_t j = 0; shape->rotated && node > 0 && j < shape->dimensions; j++) {
        if (!check_side(plain_boxes_of(tree), node - 1, j, whole[j], error))
            return false;
    }
    return true;
}

static bool check_inner_box(struct boxes boxes, size_t box, size_t within, struct error *error)
{
    size_t first = (box + 1) * TILE;
    for (size_t axis = 0; axis < boxes.axes; axis++) {
        struct span span = EMPTY_SPAN;
        for (size_t inner = first; inner < first + within; inner++) {
            struct span side = boxes_get(boxes, inner, axis);
            if (boxes.ids[inner] != NO_ID)
                span = span_join(span, side.low, side.high);
        }
        if (!check_side(boxes, box, axis, span, error))
            return false;
    }
    return true;
}

static bool check_branch(const struct tree *tree, size_t node, struct error *error)
{
    const struct tree_shape *shape = &tree->shape;
    for (size_t box = node * TILE; box < (node + 1) * TILE; box++) {
        /* Box b encloses the boxes of node b + 1, which need not exist. */
        size_t within = box + 1 < (size_t)shape->first_leaf + shape->leaves ? TILE : 0;
        uint32_t smallest = NO_ID;
        for (size_t lane = 0; lane < within; lane++)
            smallest = MIN(smallest, boxes_of(tree).ids[(box + 1) * TILE + lane]);
        bool around_leaf = within > 0 && box + 1 >= shape->first_leaf;
        if (!check_box_id(tree, box, smallest, error) ||
            !check_inner_box(boxes_of(tree), box, within, error) ||
            (shape->rotated && !around_leaf &&
             !check_inner_box(plain_boxes_of(tree), box, within, error)))
            return false;
    }
    return true;
}

/* A node is compared only with what is directly in it, so nodes may come in any order. */
static bool check_node(const void *context, size_t node, void *spans, struct error *error)
{
    const struct validation *validation = context;
    return node < validation->tree->shape.first_leaf ? check_branch(validation->tree, node, error)
                                                     : check_leaf(validation, node, spans, error);
}

/* Planes only set the order of work, so any value will do. */
static bool check_splits(const struct tree *tree, struct error *error)
{
    for (size_t plane = 0; plane < (size_t)1 << tree->shape.split_levels; plane++) {
        double axis = scalar_get(tree->shape.type, tree->parts[TREE_SPLITS], 2 * plane + 1);
        if (!(axis >= 0 && axis < tree->shape.axes && axis == floor(axis)))
            return DAMAGED(error, "plane %zu has no valid axis", plane);
    }
    return true;
}

/* Each point has been found to have a row of its own, so all other rows must be skipped. */
static bool check_rows(const struct tree *tree, struct error *error)
{
    uint32_t kept = 0;
    for (size_t row = 0; row < tree->rows; row++)
        kept += tree_has_row(tree, row);
    return kept == tree->shape.points || DAMAGED(error, "a row has a position, but no point");
}

static bool validate(const struct index_header *header, struct dataset *dataset, unsigned threads,
                     const atomic_bool *cancel, struct error *error)
{
    struct tree *tree = dataset->tree;
    const struct tree_shape *shape = &tree->shape;
    if (shape->rotated && !pca_is_valid(tree->parts[TREE_BASIS], shape->type, shape->dimensions))
        return DAMAGED(error, "its basis is out of range");
    const struct validation validation = {tree, header->is_uncentred};
    const struct parallel_loop nodes = {check_node, &validation,
                                        (size_t)shape->first_leaf + shape->leaves,
                                        2 * sizeof(struct span) * shape->dimensions, cancel};
    if (!check_splits(tree, error) || !parallel_for(&nodes, threads, error) ||
        !check_rows(tree, error))
        return false;
    if (!header->is_uncentred)
        boxes_measure_periodic(tree);
    return true;
}

const struct file_kind kdtree_file = {
    .index_kind = &kdtree_kind,
    .code = 1,
    .flags = PERIODIC | ROTATED | CENTRED | HAS_UNIT | WIDENED,
    .encode = encode,
    .decode = decode,
    .list_sections = list_sections,
    .allocate = allocate,
    .validate = validate,
};
