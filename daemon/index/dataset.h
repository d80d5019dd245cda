/* All that an index is, whatever its name and its device: what a stored file holds. */
#ifndef DAEMON_INDEX_DATASET_H
#define DAEMON_INDEX_DATASET_H

#include "daemon/index/inverted/corpus.h"
#include "daemon/index/kdtree/tree.h"

#define MAX_UNIT_LENGTH 63

/* Of what a load does to rows. From 1, it puts text in NFC and looks for underflow. */
#define LOAD_REVISION 1

/* Zeroed is empty. It owns what it points to. */
struct dataset {
    uint64_t generation;
    uint32_t revision; /* of the load that made it */
    char **columns;
    size_t column_count; /* 0, or that of a row as it is given */
    bool is_labelled;
    int64_t *labels; /* [row] */

    /* It has either points, */
    struct space space;
    double *periods;                           /* the space's, or NULL */
    char coordinate_unit[MAX_UNIT_LENGTH + 1]; /* kept for clients; it may be empty */
    struct tree *tree;
    /* or else rows to match. */
    struct corpus *corpus;
};

/* All that the memory of a dataset depends on, which is known before it has any. */
struct dataset_shape {
    uint32_t rows;
    bool is_corpus;
    union {
        struct tree_shape tree;
        struct corpus_shape corpus;
    };
};

static inline struct dataset_shape dataset_shape_of_corpus(struct corpus_shape shape)
{
    return (struct dataset_shape){shape.rows, .is_corpus = true, .corpus = shape};
}

/* The rows that were not skipped. */
static inline uint32_t dataset_shape_points(const struct dataset_shape *shape)
{
    return shape->is_corpus ? shape->rows : shape->tree.points;
}

uint64_t dataset_shape_host_size(const struct dataset_shape *shape, bool is_labelled);

/* These are for one that is complete. */
struct dataset_shape dataset_shape(const struct dataset *dataset);

/* Such as "1000 x 3 f32", for the log. */
struct description {
    char text[48];
};
struct description dataset_describe(const struct dataset *dataset);

/* Copies the names. */
bool dataset_name_columns(struct dataset *dataset, char *const *names, size_t count,
                          struct error *error);

/* Checks the unit, and copies it. The space must be set. */
bool dataset_set_unit(struct dataset *dataset, const char *unit, struct error *error);

/* From a hash of its rows and of how they are searched, and from its names, unit and labels. It
 * depends on nothing else, so that replicas agree. */
void dataset_set_generation(struct dataset *dataset, uint32_t rows, uint64_t hash);

void dataset_clear(struct dataset *dataset);

#endif
