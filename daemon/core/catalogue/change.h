/* What changes the catalogue: uploads, drops, and the restore at the start. The first two are tasks
 * that need a sink before they are submitted. No spec or name is borrowed. */
#ifndef DAEMON_CORE_CATALOGUE_CHANGE_H
#define DAEMON_CORE_CATALOGUE_CHANGE_H

#include "daemon/core/core.h"

/* The start of an upload, and below it a run of its rows. docs/protocol.md explains the fields. */
struct upload_spec {
    const char *name;
    struct owner_id owner;
    bool is_temporary, is_labelled, skip_invalid;
    enum dtype dtype;
    enum metric_code metric;
    uint32_t dimensions;
    uint64_t expected_rows;
    char *const *columns;
    size_t column_count;
    const double *box;
    size_t box_count;
    const char *coordinate_unit;
    uint32_t gram;
    bool ignore_case, wants_tree;
};

struct upload_piece {
    struct bytes coordinates;
    struct bytes labels;           /* int64 */
    struct bytes lengths, columns; /* uint32 */
    bool
        is_shared; /* the coordinates or labels lie in a region, where the client may change them */
};

/* Returns an upload that collects pieces until it is submitted, which commits it; or NULL. Its
 * result is the struct index. `client` is a name for the log. */
struct task *upload_create(struct core *core, const struct upload_spec *spec, const char *client,
                           struct error *error);

/* After a failure, the upload is only fit to destroy. */
bool upload_append(struct task *task, const struct upload_piece *piece, struct error *error);

/* Returns a drop, which cannot be cancelled once it is submitted; or NULL. Its result is NULL. */
struct task *drop_create(struct core *core, struct owner_id owner, const char *name,
                         const char *client, struct error *error);

/* Brings back the indexes of the data folder, before any client is served. Blocks. A file that
 * cannot be served is logged, refused and kept, which is no failure; a device that fails is one.
 * Setting `cancel` makes it return soon. */
bool restore_indexes(struct core *core, const atomic_bool *cancel, struct error *error);

/* Notes on a stored index's file how much memory it has on each device, for the next start to give
 * back. Blocks. */
void restore_note_reservation(const struct core *core, const struct index *index);

#endif
