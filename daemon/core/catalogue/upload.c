/* An upload collects rows on its loop. Once committed, it takes two steps. In the first, a builder
 * makes the index and a draft of its file; until that is over, destroying the upload changes
 * nothing. In the second, which cannot be cancelled, the commit thread puts both in place. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/core/catalogue/kind.h"

/* Builds use every CPU, so they must yield to the threads that answer queries. */
#define BUILD_NICENESS 10

static struct upload *upload_of(struct task *task)
{
    return CONTAINER_OF(task, struct upload, task);
}

static void fail(struct upload *upload, const struct error *error)
{
    if (error->code != ERROR_CANCELLED)
        log_error("loading %s for %s: %s", upload->index->name, upload->client, error->message);
    task_fail(&upload->task, error);
}

/* ---- On a builder ---- */

static bool make_index(struct upload *upload, struct error *error)
{
    struct core *core = upload->core;
    struct index *index = upload->index;
    if (upload->cancel)
        return FAIL(error, ERROR_CANCELLED, "the build was cancelled");
    index->data.revision = LOAD_REVISION;
    if (!upload->kind->build(upload, error))
        return false;
    return core->store == NULL || owner_is_set(index->owner) ||
           (upload->draft = store_draft(core->store, &index->data, &upload->cancel, error));
}

static void build(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    setpriority(PRIO_PROCESS, (id_t)gettid(), BUILD_NICENESS); /* its threads inherit this */
    struct error error;
    if (!make_index(upload, &error))
        fail(upload, &error);
    task_post(&upload->task);
}

/* ---- On the commit thread ---- */

/* An empty load is more often a failed pipe or filter than a wish to lose the owner's index. */
static bool check_not_emptying(const struct upload *upload, struct owner_id owner,
                               struct error *error)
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
    return shape.points == 0 ||
           FAIL(error, ERROR_INVALID,
                "%s, and an empty index never replaces one that has %s; drop '%s' first", cause,
                shape.kind->entries, index->name);
}

static bool publish(struct upload *upload, struct error *error)
{
    struct index *index = upload->index;
    if (owner_is_set(index->owner) && !catalogue_has_owner(index->catalogue, index->owner, error))
        return false;
    /* This gives back what the build took, and checks that the name still has a place. */
    upload->size.build_size = 0;
    if (!check_not_emptying(upload, index->owner, error) ||
        !index_reserve(index, &upload->size, error))
        return false;
    struct draft *draft = upload->draft;
    upload->draft = NULL;
    if (draft != NULL && !store_install(upload->core->store, draft, index->name, error))
        return false;
    if (draft != NULL)
        restore_note_reservation(upload->core, index);
    index_publish(index);

    log_line("loaded %s%s: %s, in %.2f s, for %s", index->name,
             owner_is_set(index->owner) ? " (temporary)" : "", index_summary(index).text,
             (double)(upload->core->now() - upload->task.opened) / SECOND, upload->client);
    return true;
}

static bool take_effect(struct upload *upload, struct error *error)
{
    const struct index *index = upload->index;
    bool replaces_temporary = owner_is_set(upload->replaces);
    if (replaces_temporary && !check_not_emptying(upload, upload->replaces, error))
        return false;
    /* An index that a later change superseded counts as replaced by it, and succeeds unlisted. */
    if (!index->superseded && !publish(upload, error))
        return false;
    if (replaces_temporary)
        catalogue_drop(index->catalogue, upload->replaces, index->name, index->sequence);
    return true;
}

static void commit(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    struct error error;
    if (take_effect(upload, &error))
        task_reply(&upload->task, upload->index, false);
    else
        fail(upload, &error);
    task_post(&upload->task);
}

/* ---- The task ---- */

static void submit(struct task *task)
{
    struct upload *upload = upload_of(task);
    task->is_irrevocable = upload->index->device_index != NULL;
    if (task->is_irrevocable) {
        upload->job.run = commit;
        pool_submit(upload->core->commit_thread, &upload->job);
    } else {
        index_commit(upload->index, upload->size.shape.points == 0);
        upload->job.run = build;
        pool_submit(upload->core->builders, &upload->job);
    }
}

static bool cancel(struct task *task)
{
    upload_of(task)->cancel = true;
    return false;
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

/* Any device, as the builder may still choose and change the placement. */
static device_set devices_awaited(struct task *task)
{
    return engine_devices(upload_of(task)->core->engine);
}

static const struct task_ops commit_task_ops = {
    .kind = REQUEST_COMMIT,
    .submit = submit,
    .cancel = cancel,
    .destroy = destroy,
    .devices_awaited = devices_awaited,
};

/* ---- Collecting rows ---- */

static bool check_spec(const struct upload_spec *spec, struct error *error)
{
    if (!check_index_name(spec->name, error))
        return false;
    if (spec->dimensions == 0 || spec->dimensions > MAX_DIMENSIONS)
        return FAIL(error, spec->dimensions == 0 ? ERROR_INVALID : ERROR_LIMIT,
                    "an index has 1 to %d dimensions, not %u", MAX_DIMENSIONS, spec->dimensions);
    if (spec->column_count != 0 && spec->column_count != spec->dimensions)
        return FAIL(error, ERROR_INVALID, "there are %zu column names for %u dimensions",
                    spec->column_count, spec->dimensions);
    if (spec->box_count != 0 && spec->box_count != spec->dimensions)
        return FAIL(error, ERROR_INVALID, "the box has %zu sides for %u dimensions",
                    spec->box_count, spec->dimensions);
    if (spec->ignore_case && spec->dtype != DTYPE_TOKENS && spec->dtype != DTYPE_TEXT)
        return FAIL(error, ERROR_INVALID, "only tokens and text have a case to ignore");
    if (spec->wants_tree && (spec->metric == METRIC_CODE_DOT || spec->metric == METRIC_CODE_MATCH))
        return FAIL(error, ERROR_INVALID, "the %s metric cannot have a tree",
                    spec->metric == METRIC_CODE_DOT ? "dot" : "match");
    if (spec->expected_rows > MAX_ROWS)
        return FAIL(error, ERROR_LIMIT, "an index holds at most %u rows, not %" PRIu64, MAX_ROWS,
                    spec->expected_rows);
    return check_column_names(spec->columns, spec->column_count, error);
}

static bool check_owner(struct catalogue *catalogue, struct owner_id owner, struct error *error)
{
    if (!owner_is_set(owner))
        return FAIL(error, ERROR_INVALID, "a temporary index needs an owner");
    return catalogue_has_owner(catalogue, owner, error);
}

/* Memory is reserved as rows arrive, so that their build is sure of it. */
static bool reserve(struct upload *upload, struct error *error)
{
    upload->size = upload->kind->size_so_far(upload);
    return index_reserve(upload->index, &upload->size, error);
}

struct task *upload_create(struct core *core, const struct upload_spec *spec, const char *client,
                           struct error *error)
{
    if (!check_spec(spec, error) ||
        (spec->is_temporary && !check_owner(&core->catalogue, spec->owner, error)))
        return NULL;

    struct upload *upload = malloc(sizeof *upload);
    struct index *index = upload ? index_create(&core->catalogue, spec->name) : NULL;
    if (index == NULL) {
        free(upload);
        error_no_memory(error);
        return NULL;
    }
    index->data.kind = spec->metric == METRIC_CODE_MATCH ? &inverted_kind : &kdtree_kind;
    *upload = (struct upload){
        .task.ops = &commit_task_ops,
        .core = core,
        .index = index,
        .replaces = spec->is_temporary ? NO_OWNER : spec->owner,
        .kind = kind_ops(index->data.kind),
    };
    snprintf(upload->client, sizeof upload->client, "%s", client);
    core->load.uploads++;
    index->owner = spec->is_temporary ? spec->owner : NO_OWNER;
    index->data.is_labelled = spec->is_labelled;
    if (!dataset_name_columns(&index->data, spec->columns, spec->column_count, error) ||
        !upload->kind->begin(upload, spec, error) || !reserve(upload, error)) {
        destroy(&upload->task);
        return NULL;
    }
    return &upload->task;
}

/* Appends the labels of the rows from `first` up to `end`. */
static bool append_labels(struct upload *upload, struct bytes labels, size_t first, size_t end,
                          struct error *error)
{
    struct dataset *data = &upload->index->data;
    if (!data->is_labelled)
        return labels.size == 0 ||
               FAIL(error, ERROR_INVALID, "the piece has labels, but the upload is not labelled");
    if (labels.size != (end - first) * sizeof(int64_t))
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of labels are not an int64 for each of %zu rows", labels.size,
                    end - first);
    if (end > upload->label_capacity) {
        int64_t *grown = realloc(data->labels, (end + end / 2) * sizeof *grown);
        if (grown == NULL)
            return error_no_memory(error);
        data->labels = grown;
        upload->label_capacity = end + end / 2;
    }
    if (end > first)
        memcpy(data->labels + first, labels.data, labels.size);
    return true;
}

bool upload_append(struct task *task, const struct upload_piece *piece, struct error *error)
{
    struct upload *upload = upload_of(task);
    uint32_t first = upload->size.shape.rows;
    return upload->kind->append(upload, piece, error) && reserve(upload, error) &&
           append_labels(upload, piece->labels, first, upload->size.shape.rows, error);
}
