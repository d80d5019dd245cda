/* An upload as a task, once it is committed. It makes two trips. On the first, a builder makes the
 * index and a draft of its file; until that is over, destroying it changes nothing. On the second,
 * which nothing can call back, the clerk puts both in place. */
#ifndef DAEMON_CORE_CATALOGUE_CHANGE_H
#define DAEMON_CORE_CATALOGUE_CHANGE_H

#include "daemon/core/catalogue/reserve.h"
#include "daemon/core/core.h"
#include "daemon/core/task.h"
#include "daemon/index/inverted/records.h"
#include "proto/knnd.pb-c.h"

struct upload {
    struct task task;
    struct core *core;
    struct index *index;
    char client[CLIENT_NAME_SIZE];
    struct owner_id replaces; /* of a public index: whose temporary one of its name goes, if any */

    const struct harvest *harvest;
    size_t label_capacity;

    /* It collects either points, */
    enum scalar type; /* of its pieces */
    bool skip_invalid;
    struct points points;
    /* or else these. */
    struct records records;

    struct job job; /* for a builder, then the clerk, and in the end the reaper */
    struct index_size size;
    struct draft *draft;
    atomic_bool cancel;
    bool failed;
    struct error error;
};

extern const struct task_ops commit_kind;

static inline struct upload *upload_of(struct task *task)
{
    return CONTAINER_OF(task, struct upload, task);
}

/* An index on its way in. It collects pieces on the loop; commit.h tells the rest. */

/* Neither borrows its arguments. After a failed append the upload is only fit to destroy. */
struct task *upload_create(struct core *core, const Knnd__UploadBegin *begin, struct owner_id owner,
                           const char *client, struct error *error);
bool upload_append(struct task *task, const Knnd__UploadPiece *piece, struct error *error);

/* A Drop request. It goes straight to the clerk, and nothing can call it back. */

/* Copies the name, and that of the client. Returns a task that has yet to depart, or NULL. */
struct task *drop_create(struct core *core, struct owner_id owner, const char *name,
                         const char *client, struct error *error);

#endif
