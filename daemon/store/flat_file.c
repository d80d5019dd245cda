/* A flat index in a file: only its points and their rows' positions, since all else is quick to
 * derive. */
#include "base/pool.h"
#include "daemon/index/flat/flat.h"
#include "daemon/store/format.h"

static bool decode(int fd, const struct file_header *header, struct index_header *decoded,
                   struct dataset *dataset, struct error *error)
{
    if (!space_decode(fd, header, dataset, error))
        return false;
    if (!flat_is_possible(&dataset->space))
        return DAMAGED(error, "it is flat, which its space does not allow");
    if (header->revision == 0)
        return DAMAGED(error, "it is flat, but of revision 0");
    decoded->shape = dataset_shape_of_tree(flat_shape(&dataset->space, (uint32_t)header->entries),
                                           (uint32_t)header->rows);
    return true;
}

static void list_sections(struct sections *sections, const struct dataset_shape *shape,
                          const struct dataset *dataset)
{
    const struct tree *flat = dataset->tree;
    sections_append(sections, shape->tree.part_size[TREE_TILES],
                    flat != NULL ? flat->parts[TREE_TILES] : NULL);
    sections_append(sections, shape->rows * sizeof(uint32_t),
                    flat != NULL ? flat->positions : NULL);
}

static bool allocate(const struct index_header *header, struct dataset *dataset)
{
    dataset->tree = tree_allocate(&header->shape.tree, header->shape.rows);
    return dataset->tree != NULL;
}

static bool check_leaf(const void *context, size_t leaf, void *scratch, struct error *error)
{
    (void)scratch;
    const struct tree *flat = context;
    const struct tree_shape *shape = &flat->shape;
    for (size_t at = leaf * LEAF; at < MIN((leaf + 1) * LEAF, shape->points); at++) {
        const char *point = (const char *)flat->parts[TREE_TILES] + at * tree_row_size(shape);
        if (scalar_find_invalid(shape->type, shape->type, point, shape->dimensions) <
            shape->dimensions)
            return DAMAGED(error, "position %zu has a coordinate out of range", at);
    }
    return true;
}

/* The rows that were not skipped have the positions in turn. */
static bool derive_ids(struct tree *flat, struct error *error)
{
    uint32_t *ids = flat->parts[TREE_IDS], count = 0;
    for (uint32_t row = 0; row < flat->rows; row++) {
        if (!tree_has_row(flat, row))
            continue;
        if (flat->positions[row] != count || count == flat->shape.points)
            return DAMAGED(error, "row %u has the wrong position", row);
        ids[count++] = row;
    }
    return count == flat->shape.points || DAMAGED(error, "a point has no row");
}

static bool validate(const struct index_header *header, struct dataset *dataset, unsigned threads,
                     const atomic_bool *cancel, struct error *error)
{
    const struct parallel_loop leaves = {check_leaf, dataset->tree, header->shape.tree.leaves, 1,
                                         cancel};
    return derive_ids(dataset->tree, error) && parallel_for(&leaves, threads, error) &&
           flat_measure(dataset->tree, threads, error);
}

const struct file_kind flat_file = {
    .index_kind = &flat_kind,
    .code = 3,
    .flags = HAS_UNIT | WIDENED,
    .encode = space_encode,
    .decode = decode,
    .list_sections = list_sections,
    .allocate = allocate,
    .validate = validate,
};
