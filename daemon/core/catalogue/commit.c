#include "daemon/core/catalogue/commit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/core/catalogue/kind.h"
#include "daemon/core/catalogue/restore.h"
#include "daemon/server/protobuf/reply.h"

/* Builds use every core, so they must yield to the threads that answer queries. */
#define BUILD_NICENESS 10

static void come_home(struct upload *upload, bool ok)
{
    upload->failed = !ok;
    if (!ok && upload->error.code != ERROR_CANCELLED)
        log_error("loading %s for %s: %s", upload->index->name, upload->client,
                  upload->error.message);
    task_post(&upload->task);
}

/* ---- On a builder ---- */

static bool make_index(struct upload *upload, struct error *error)
{
    struct core *core = upload->core;
    struct index *index = upload->index;
    if (upload->cancel)
        return FAIL(error, ERROR_CANCELLED, "the build was cancelled");
    index->data.revision = LOAD_REVISION;
    if (!upload->harvest->build(upload, error))
        return false;
    return core->store == NULL || owner_is_set(index->owner) ||
           (upload->draft = store_draft(core->store, &index->data, &upload->cancel, error));
}

static void build(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    setpriority(PRIO_PROCESS, (id_t)gettid(), BUILD_NICENESS); /* its threads inherit this */
    come_home(upload, make_index(upload, &upload->error));
}

/* ---- On the clerk ---- */

/* An empty load is more often a failed pipe or filter than a wish to lose the owner's index. */
static bool spares_points(const struct upload *upload, struct owner_id owner, struct error *error)
{
    const struct index *index = upload->index;
    if (!index->is_empty)
        return true;
    const char *cause =
        upload->size.shape.rows > 0 ? "every row was skipped as invalid" : "the load has no rows";
    struct index *old = catalogue_find(index->catalogue, owner, index->name, error);
    if (old == NULL)
        return error->code == ERROR_NOT_FOUND ||
               FAIL(error, ERROR_INVALID,
                    "%s, and an empty index never replaces a stored file that was refused; drop "
                    "'%s' first",
                    cause, index->name);
    const struct dataset_shape shape = dataset_shape(&old->data);
    index_release(old);
    return dataset_shape_points(&shape) == 0 ||
           FAIL(error, ERROR_INVALID,
                "%s, and an empty index never replaces one that has %s; drop '%s' first", cause,
                shape.kind->entries, index->name);
}

static bool may_publish(const struct upload *upload, struct error *error)
{
    const struct index *index = upload->index;
    if (owner_is_set(index->owner) && !catalogue_has_owner(index->catalogue, index->owner, error))
        return false;
    return spares_points(upload, index->owner, error);
}

static bool publish(struct upload *upload, struct error *error)
{
    struct index *index = upload->index;
    /* This gives back what the build took, and checks that the name still has a place. */
    upload->size.build_size = 0;
    if (!may_publish(upload, error) || !index_reserve(index, &upload->size, error))
        return false;
    struct draft *draft = upload->draft;
    upload->draft = NULL;
    if (draft != NULL && !store_install(upload->core->store, draft, index->name, error))
        return false;
    if (draft != NULL)
        restore_note_reservation(upload->core, index);
    index_publish(index);

    const struct dataset *data = &index->data;
    log_line("loaded %s%s: %s, generation %016" PRIx64 ", in %.2f s, for %s", index->name,
             owner_is_set(index->owner) ? " (temporary)" : "", dataset_describe(data).text,
             data->generation, (double)(upload->core->now() - upload->task.opened) / SECOND,
             upload->client);
    return true;
}

static bool take_effect(struct upload *upload, struct error *error)
{
    const struct index *index = upload->index;
    bool replaces_temporary = owner_is_set(upload->replaces);
    if (replaces_temporary && !spares_points(upload, upload->replaces, error))
        return false;
    /* One that a later change overtook counts as replaced by it, and succeeds unlisted. */
    if (!index->superseded && !publish(upload, error))
        return false;
    if (replaces_temporary)
        catalogue_drop(index->catalogue, upload->replaces, index->name, index->sequence);
    return true;
}

static void settle(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    come_home(upload, take_effect(upload, &upload->error));
}

/* ---- On the loop ---- */

static void submit(struct task *task)
{
    struct upload *upload = upload_of(task);
    task->is_irrevocable = upload->index->device_index != NULL;
    if (task->is_irrevocable) {
        upload->job.run = settle;
        pool_submit(upload->core->commit_thread, &upload->job);
    } else {
        index_commit(upload->index, dataset_shape_points(&upload->size.shape) == 0);
        upload->job.run = build;
        pool_submit(upload->core->builders, &upload->job);
    }
}

static bool cancel(struct task *task)
{
    upload_of(task)->cancel = true;
    return false;
}

static enum progress complete(struct task *task, struct frame **reply)
{
    struct upload *upload = upload_of(task);
    if (upload->failed) {
        task->outcome = upload->error.code;
        *reply = reply_error(task->id, &upload->error);
    } else if (task->is_irrevocable) {
        *reply = reply_index(task->id, false, upload->index);
    } else {
        return PROGRESS_SILENT;
    }
    return PROGRESS_DONE;
}

static void dispose(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    draft_discard(upload->draft);
    points_clear(&upload->points);
    records_clear(&upload->records);
    free(upload);
}

static void destroy(struct task *task)
{
    struct upload *upload = upload_of(task);
    index_release(upload->index);
    upload->core->load.uploads--;
    upload->job.run = dispose;
    pool_submit(upload->core->reaper, &upload->job);
}

/* Its placement is the builder's to choose and to change. */
static device_set devices_awaited(struct task *task)
{
    return engine_devices(upload_of(task)->core->engine);
}

const struct task_ops commit_kind = {REQUEST_COMMIT, submit,  cancel,
                                     complete,       destroy, devices_awaited};
