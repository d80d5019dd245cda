#include "daemon/index/dataset.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"

uint64_t dataset_shape_host_size(const struct dataset_shape *shape, bool is_labelled)
{
    uint64_t labels = is_labelled ? shape->rows * sizeof(int64_t) : 0;
    return labels + (shape->is_corpus ? shape->corpus.host_size
                                      : shape->tree.size + shape->rows * sizeof(uint32_t));
}

struct dataset_shape dataset_shape(const struct dataset *dataset)
{
    if (dataset->corpus != NULL)
        return dataset_shape_of_corpus(dataset->corpus->shape);
    return (struct dataset_shape){dataset->tree->rows, .tree = dataset->tree->shape};
}

struct description dataset_describe(const struct dataset *dataset)
{
    struct description caption;
    const struct corpus_type *type = dataset->corpus != NULL ? &dataset->corpus->shape.type : NULL;
    const struct dataset_shape shape = dataset_shape(dataset);
    snprintf(caption.text, sizeof caption.text, "%u x %u %s", dataset_shape_points(&shape),
             type != NULL ? type->columns : space_columns(&dataset->space),
             type != NULL ? corpus_content_name(type->content) : scalar_name(dataset->space.type));
    return caption;
}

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
    corpus_destroy(dataset->corpus);
    tree_destroy(dataset->tree);
    free(dataset->labels);
    free(dataset->columns);
    free(dataset->periods);
    *dataset = (struct dataset){0};
}
