#include "daemon/index/dataset.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "daemon/index/flat/flat.h"

static uint64_t largest_of(const size_t *sizes, int count)
{
    size_t largest = 0;
    for (int i = 0; i < count; i++)
        largest = MAX(largest, sizes[i]);
    return largest;
}

/* ---- Points ---- */

struct dataset_shape dataset_shape_of_tree(struct tree_shape shape, uint32_t rows)
{
    return (struct dataset_shape){
        .kind = kind_of_tree(&shape),
        .rows = rows,
        .points = shape.points,
        .host_size = shape.size + rows * sizeof(uint32_t),
        .largest_part =
            MAX(largest_of(shape.part_size, TREE_PARTS), shape.flat ? flat_codes_size(&shape) : 0),
        .needs_f64 = shape.type == SCALAR_F64,
        .tree = shape,
    };
}

static struct dataset_shape points_shape(const struct dataset *dataset)
{
    return dataset_shape_of_tree(dataset->tree->shape, dataset->tree->rows);
}

const struct index_kind kdtree_kind = {
    .id = INDEX_KDTREE,
    .entries = "points",
    .shape = points_shape,
};

const struct index_kind flat_kind = {
    .id = INDEX_FLAT,
    .entries = "points",
    .shape = points_shape,
};

/* ---- The inverted index ---- */

struct dataset_shape dataset_shape_of_corpus(struct corpus_shape shape)
{
    return (struct dataset_shape){
        .kind = &inverted_kind,
        .rows = shape.rows,
        .points = shape.rows,
        .host_size = shape.host_size,
        .largest_part = largest_of(shape.part_size, CORPUS_PARTS),
        .corpus = shape,
    };
}

static struct dataset_shape inverted_shape(const struct dataset *dataset)
{
    return dataset_shape_of_corpus(dataset->corpus->shape);
}

const struct index_kind inverted_kind = {
    .id = INDEX_INVERTED,
    .entries = "rows",
    .shape = inverted_shape,
};

/* ---- Every kind ---- */

bool dataset_name_columns(struct dataset *dataset, char *const *names, size_t count,
                          struct error *error)
{
    if (count == 0)
        return true;
    size_t size = count * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        size += strlen(names[i]) + 1;
    char **columns = malloc(size);
    if (columns == NULL)
        return error_no_memory(error);

    char *text = (char *)(columns + count);
    for (size_t i = 0; i < count; i++) {
        columns[i] = text;
        text = mempcpy(text, names[i], strlen(names[i]) + 1);
    }
    dataset->columns = columns;
    dataset->column_count = count;
    return true;
}

bool dataset_set_unit(struct dataset *dataset, const char *unit, struct error *error)
{
    size_t length = strlen(unit);
    if (length > 0 && dataset->space.metric == METRIC_SPHERE)
        return FAIL(error, ERROR_INVALID,
                    "the sphere metric takes degrees, so it cannot have a coordinate unit");
    if (!text_is_plain(unit))
        return FAIL(error, ERROR_INVALID,
                    "the coordinate unit is not UTF-8 text without control characters");
    if (length > MAX_UNIT_LENGTH)
        return FAIL(error, ERROR_LIMIT, "the coordinate unit is longer than %d bytes",
                    MAX_UNIT_LENGTH);
    memcpy(dataset->coordinate_unit, unit, length + 1);
    return true;
}

void dataset_set_generation(struct dataset *dataset, uint32_t rows, uint64_t hash)
{
    const uint32_t options[] = {rows, dataset->is_labelled};
    hash = XXH3_64bits_withSeed(options, sizeof options, hash);
    for (size_t i = 0; i < dataset->column_count; i++)
        hash = XXH3_64bits_withSeed(dataset->columns[i], strlen(dataset->columns[i]) + 1, hash);
    if (dataset->coordinate_unit[0] != '\0')
        hash =
            XXH3_64bits_withSeed(dataset->coordinate_unit, strlen(dataset->coordinate_unit), hash);
    if (dataset->is_labelled)
        hash = XXH3_64bits_withSeed(dataset->labels, rows * sizeof *dataset->labels, hash);
    dataset->generation = hash != 0 ? hash : 1;
}

void dataset_clear(struct dataset *dataset)
{
    tree_destroy(dataset->tree);
    corpus_destroy(dataset->corpus);
    free(dataset->labels);
    free(dataset->columns);
    free(dataset->periods);
    *dataset = (struct dataset){0};
}
