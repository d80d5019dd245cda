/* A dataset is the content of an index, whatever its name and its devices: what a stored file
 * holds. Each kind of index is one `struct index_kind`. */
#ifndef DAEMON_INDEX_DATASET_H
#define DAEMON_INDEX_DATASET_H

#include "daemon/index/inverted/corpus.h"
#include "daemon/index/kdtree/tree.h"

#define MAX_UNIT_LENGTH 63

/* The version of what a load does to rows. From 1, it puts text in NFC and looks for underflow. */
#define LOAD_REVISION 1

/* Other layers index their own tables of kinds by this. */
enum index_kind_id {
    INDEX_KDTREE,
    INDEX_FLAT,
    INDEX_INVERTED,
    INDEX_KINDS,
};

/* Zeroed is empty. It owns what it points to, and has its kind before it has a tree or a corpus. */
struct dataset {
    const struct index_kind *kind;
    uint64_t generation;
    uint32_t revision; /* of the load that made it */
    char **columns;
    size_t column_count; /* 0, or that of an input row */
    bool is_labelled;
    int64_t *labels; /* [row] */

    /* INDEX_KDTREE and INDEX_FLAT */
    struct space space;
    double *periods;                           /* the space's, or NULL */
    char coordinate_unit[MAX_UNIT_LENGTH + 1]; /* kept for clients; it may be empty */
    struct tree *tree;

    /* INDEX_INVERTED */
    struct corpus *corpus;
};

/* All that a dataset's memory depends on, which is known before it is allocated. */
struct dataset_shape {
    const struct index_kind *kind;
    uint32_t rows;
    uint32_t points;       /* the rows that were not skipped */
    uint64_t host_size;    /* in bytes, without the labels */
    uint64_t largest_part; /* bytes of the largest array that a device holds */
    bool needs_f64;
    bool is_labelled; /* left for the caller to set, wherever a shape is made */
    union {
        struct tree_shape tree;
        struct corpus_shape corpus;
    };
};

struct index_kind {
    enum index_kind_id id;
    const char *entries; /* what messages call its contents: "points" or "rows" */
    struct dataset_shape (*shape)(const struct dataset *dataset);
};

extern const struct index_kind kdtree_kind, flat_kind, inverted_kind;

static inline const struct index_kind *kind_of_tree(const struct tree_shape *shape)
{
    return shape->flat ? &flat_kind : &kdtree_kind;
}

struct dataset_shape dataset_shape_of_tree(struct tree_shape shape, uint32_t rows);
struct dataset_shape dataset_shape_of_corpus(struct corpus_shape shape);

static inline uint64_t dataset_shape_host_size(const struct dataset_shape *shape)
{
    return shape->host_size + (shape->is_labelled ? shape->rows * sizeof(int64_t) : 0);
}

/* The dataset must be complete. */
static inline struct dataset_shape dataset_shape(const struct dataset *dataset)
{
    return dataset->kind->shape(dataset);
}

/* Copies the names. */
bool dataset_name_columns(struct dataset *dataset, char *const *names, size_t count,
                          struct error *error);

/* Checks the unit, and copies it. The space must be set. */
bool dataset_set_unit(struct dataset *dataset, const char *unit, struct error *error);

/* Sets the generation from `hash`, which covers the rows and how they are searched, and from the
 * column names, unit and labels. It depends on nothing else, so that replicas agree. */
void dataset_set_generation(struct dataset *dataset, uint32_t rows, uint64_t hash);

void dataset_clear(struct dataset *dataset);

#endif
