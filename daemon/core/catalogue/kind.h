/* All that the core does differently for each kind of index, beyond its struct index_kind: ingest,
 * placement, migration and description. Trees and flat indexes share one object, since a load
 * chooses between them only once it has all its points. */
#ifndef DAEMON_CORE_CATALOGUE_KIND_H
#define DAEMON_CORE_CATALOGUE_KIND_H

#include "daemon/core/catalogue/change.h"
#include "daemon/core/catalogue/reserve.h"
#include "daemon/index/inverted/records.h"
#include "daemon/index/points.h"

/* An index on its way in from a client. */
struct upload {
    struct task task;
    struct core *core;
    struct index *index;
    const struct kind_ops *kind;
    char client[CLIENT_NAME_SIZE];
    struct owner_id replaces; /* of a public index: whose temporary one of its name goes, if any */
    size_t label_capacity;

    /* INDEX_KDTREE and INDEX_FLAT */
    enum scalar input_type;
    bool skip_invalid;
    struct shape_choice shape_choice;
    struct points points;

    /* INDEX_INVERTED */
    struct records records;

    struct job job; /* for a builder, then the commit thread, and in the end the reaper */
    struct index_size size;
    struct draft *draft;
    atomic_bool cancel;
};

/* An index that release 1.0 stored, while it is brought up to date in memory. It has been read, but
 * is on no device yet.
 *
 * An index that has served is not refused for the limits. So the rebuild's own memory is not
 * reserved, and an index that has no room to grow stays as it is. */
struct migration {
    struct index *index;
    struct index_size *size;
    const atomic_bool *cancel;
    bool is_uncentred;  /* as its file says of its periodic axes */
    const char *defect; /* what it was stored with, or NULL if it is up to date */
    bool is_blocked;    /* by the obstacle, so that the defect stays */
    struct error obstacle;
};

/* Reserves the memory for the index as it will be, or else marks the migration as blocked. */
bool migration_resize(struct migration *migration, struct dataset_shape shape);

struct kind_ops {
    /* Ingest, on the loop. begin() fails if the rows that are expected would not fit. */
    bool (*begin)(struct upload *upload, const struct upload_spec *spec, struct error *error);
    bool (*append)(struct upload *upload, const struct upload_piece *piece, struct error *error);
    struct index_size (*size_so_far)(const struct upload *upload);
    /* On a builder: sets the upload's size and the index's generation, and calls index_load(). */
    bool (*build)(struct upload *upload, struct error *error);

    /* Placement. */
    bool has_chunks; /* its shape is a tree's, which can be cut into chunks */
    uint64_t (*footprint)(struct engine *engine, unsigned device,
                          const struct dataset_shape *shape);
    /* Compiles the kernels that a placed index will need. May be NULL. */
    void (*precompile)(struct engine *engine, const struct dataset_shape *shape,
                       const struct placement *placement);

    /* Restoring. The first says why no device can serve a file with that header; it may be NULL. */
    bool (*check_support)(const struct index *index, struct error *error);
    /* Rebuilds the index if it has a defect, with a new generation and size. */
    bool (*migrate)(struct migration *migration, struct error *error);

    /* Sets the fields that depend on the kind. */
    void (*describe)(const struct dataset *data, struct index_info *info);
    /* These return false, and say why: a query is for another kind; an index is larger than any
     * device's limit. The second may be NULL, for the usual words. */
    bool (*refuse_query)(const struct index *index, struct error *error);
    bool (*refuse_size)(const struct dataset_shape *shape, struct error *error);
};

extern const struct kind_ops point_ops, inverted_ops;

static inline const struct kind_ops *kind_ops(const struct index_kind *kind)
{
    static const struct kind_ops *const all[INDEX_KINDS] = {
        [INDEX_KDTREE] = &point_ops,
        [INDEX_FLAT] = &point_ops,
        [INDEX_INVERTED] = &inverted_ops,
    };
    return all[kind->id];
}

#endif
