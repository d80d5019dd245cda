#include "daemon/core/catalogue/change.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/core/catalogue/kind.h"
#include "daemon/core/catalogue/restore.h"
#include "daemon/server/protobuf/reply.h"
#include <sys/resource.h>
#include <unistd.h>

static bool check_begin(const Knnd__UploadBegin *begin, struct error *error)
{
    if (!names_check_index(begin->name, error))
        return false;
    if (begin->dimensions == 0 || begin->dimensions > MAX_DIMENSIONS)
        return FAIL(error, begin->dimensions == 0 ? ERROR_INVALID : ERROR_LIMIT,
                    "an index has 1 to %d dimensions, not %u", MAX_DIMENSIONS, begin->dimensions);
    if (begin->n_columns != 0 && begin->n_columns != begin->dimensions)
        return FAIL(error, ERROR_INVALID, "there are %zu column names for %u dimensions",
                    begin->n_columns, begin->dimensions);
    if (begin->n_box != 0 && begin->n_box != begin->dimensions)
        return FAIL(error, ERROR_INVALID, "the box has %zu sides for %u dimensions", begin->n_box,
                    begin->dimensions);
    if (begin->ignore_case && begin->dtype != KNND__DTYPE__DTYPE_TOKENS &&
        begin->dtype != KNND__DTYPE__DTYPE_TEXT)
        return FAIL(error, ERROR_INVALID, "only tokens and text have a case to ignore");
    if (begin->expected_rows > MAX_ROWS)
        return FAIL(error, ERROR_LIMIT, "an index holds at most %u rows, not %" PRIu64, MAX_ROWS,
                    begin->expected_rows);
    return names_check_columns(begin->columns, begin->n_columns, error);
}

static bool check_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error)
{
    if (!owner_is_set(owner))
        return FAIL(error, ERROR_INVALID, "a temporary index needs an owner");
    return catalogue_has_owner(catalogue, owner, error);
}

/* Memory is claimed as rows arrive, so that their build is sure of it. */
static bool reserve(struct upload *upload, struct error *error)
{
    upload->size = upload->harvest->size(upload);
    return index_reserve(upload->index, &upload->size, error);
}

struct task *upload_create(struct core *core, const Knnd__UploadBegin *begin, struct owner_id owner,
                           const char *client, struct error *error)
{
    if (!check_begin(begin, error) ||
        (begin->temporary && !check_owner(&core->catalogue, owner, error)))
        return NULL;

    struct upload *upload = malloc(sizeof *upload);
    struct index *index = upload ? index_create(&core->catalogue, begin->name) : NULL;
    if (index == NULL) {
        free(upload);
        error_no_memory(error);
        return NULL;
    }
    *upload = (struct upload){
        .task.kind = &commit_kind,
        .core = core,
        .index = index,
        .replaces = begin->temporary ? NO_OWNER : owner,
        .harvest =
            begin->metric == KNND__METRIC__METRIC_MATCH ? &harvest_of_records : &harvest_of_points,
    };
    snprintf(upload->client, sizeof upload->client, "%s", client);
    core->load.uploads++;
    index->owner = begin->temporary ? owner : NO_OWNER;
    index->data.is_labelled = begin->labelled;
    if (!dataset_name_columns(&index->data, begin->columns, begin->n_columns, error) ||
        !upload->harvest->begin(upload, begin, error) || !reserve(upload, error)) {
        commit_kind.destroy(&upload->task);
        return NULL;
    }
    return &upload->task;
}

/* For the rows from `first` up to `end`. */
static bool append_labels(struct upload *upload, const ProtobufCBinaryData *labels, size_t first,
                          size_t end, struct error *error)
{
    struct dataset *data = &upload->index->data;
    if (!data->is_labelled)
        return labels->len == 0 ||
               FAIL(error, ERROR_INVALID, "the piece has labels, but the upload is not labelled");
    if (labels->len != (end - first) * sizeof(int64_t))
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of labels are not an int64 for each of %zu rows", labels->len,
                    end - first);
    if (end > upload->label_capacity) {
        int64_t *grown = realloc(data->labels, (end + end / 2) * sizeof *grown);
        if (grown == NULL)
            return error_no_memory(error);
        data->labels = grown;
        upload->label_capacity = end + end / 2;
    }
    if (end > first)
        memcpy(data->labels + first, labels->data, labels->len);
    return true;
}

bool upload_append(struct task *task, const Knnd__UploadPiece *piece, struct error *error)
{
    struct upload *upload = upload_of(task);
    uint32_t first = upload->size.shape.rows;
    return upload->harvest->append(upload, piece, error) && reserve(upload, error) &&
           append_labels(upload, &piece->labels, first, upload->size.shape.rows, error);
}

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
