/* All that an index is, whatever its name and its device: what a stored file holds. */
#ifndef DAEMON_INDEX_DATASET_H
#define DAEMON_INDEX_DATASET_H

#include "daemon/index/tree.h"

/* Zeroed is empty. It owns what it points to. */
struct dataset {
    uint64_t generation;
    struct space space;
    double *periods; /* the space's, or NULL */
    char **columns;
    size_t column_count; /* 0, or that of a row as it is given */
    bool is_labelled;
    int64_t *labels; /* [row] */
    struct tree *tree;
};

/* Copies the names. */
bool dataset_name_columns(struct dataset *dataset, char *const *names, size_t count,
                          struct error *error);

/* The memory of one with such a tree. */
static inline uint64_t dataset_size(const struct tree_shape *shape, uint32_t rows, bool is_labelled)
{
    return shape->size + rows * (sizeof(uint32_t) + (is_labelled ? sizeof(int64_t) : 0));
}

void dataset_clear(struct dataset *dataset);

#endif
