#include "daemon/service/commit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/base/log.h"
#include "daemon/service/admission.h"
#include "daemon/service/reply.h"
#include "proto/util/clock.h"
#include "proto/util/cores.h"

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

/* Depends on what was loaded and on nothing else, so that replicas agree. */
static uint64_t generation_of(const struct dataset *data, const struct points *points)
{
    const uint32_t options[] = {type_to_wire(data->space.type), data->space.dimensions,
                                data->space.metric, points->rows, data->is_labelled};
    uint64_t hash = XXH3_64bits(options, sizeof options);
    for (size_t i = 0; i < data->column_count; i++)
        hash = XXH3_64bits_withSeed(data->columns[i], strlen(data->columns[i]) + 1, hash);
    if (data->periods != NULL)
        hash = XXH3_64bits_withSeed(data->periods, data->space.dimensions * sizeof(double), hash);
    if (data->is_labelled)
        hash = XXH3_64bits_withSeed(data->labels, points->rows * sizeof *data->labels, hash);
    hash = XXH3_64bits_withSeed(points->ids, points->count * sizeof *points->ids, hash);
    hash = XXH3_64bits_withSeed(points->values, points->count * points_row_size(points), hash);
    return hash != 0 ? hash : 1;
}

static bool build_tree(void *context, struct error *error)
{
    struct upload *upload = context;
    struct dataset *data = &upload->index->data;
    data->generation = generation_of(data, &upload->points);
    data->tree = tree_build(&upload->points, upload->extent.shape.rotated, cores_available(),
                            &upload->cancel, error);
    points_clear(&upload->points);
    return data->tree != NULL;
}

static bool make_index(struct upload *upload, struct error *error)
{
    struct service *service = upload->service;
    struct index *index = upload->index;
    if (upload->cancel)
        return FAIL(error, ERROR_CANCELLED, "the build was cancelled");
    upload->extent = (struct extent){
        .shape = tree_plan(&upload->points, service->engine->rotation, cores_available()),
        .rows = upload->points.rows,
    };
    if (!index_admit(index, &upload->extent, build_tree, upload, error))
        return false;
    return service->store == NULL ||
           (upload->draft = store_draft(service->store, &index->data, &upload->cancel, error));
}

static void build(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    setpriority(PRIO_PROCESS, (id_t)gettid(), BUILD_NICENESS); /* its threads inherit this */
    come_home(upload, make_index(upload, &upload->error));
}

/* ---- On the clerk ---- */

static bool publish(struct upload *upload, struct error *error)
{
    struct index *index = upload->index;
    /* This gives back what the build took, and checks that the name still has a place. */
    upload->extent.is_built = true;
    if (!index_reserve(index, &upload->extent, error))
        return false;
    struct draft *draft = upload->draft;
    upload->draft = NULL;
    if (draft != NULL && !store_install(upload->service->store, draft, index->name, error))
        return false;
    index_publish(index);

    const struct dataset *data = &index->data;
    log_line("loaded %s: %u x %u %s, generation %016" PRIx64 ", in %.2f s, for %s", index->name,
             data->tree->shape.points, space_columns(&data->space), scalar_name(data->space.type),
             data->generation, (double)(upload->service->now() - upload->task.opened) / SECOND,
             upload->client);
    return true;
}

static void settle(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    /* One that a later change overtook counts as replaced by it, and succeeds unlisted. */
    come_home(upload, upload->index->overtaken || publish(upload, &upload->error));
}

/* ---- On the loop ---- */

static void depart(struct task *task)
{
    struct upload *upload = upload_of(task);
    task->is_irrevocable = upload->index->holding != NULL;
    if (task->is_irrevocable) {
        upload->job.run = settle;
        pool_submit(upload->service->clerk, &upload->job);
    } else {
        index_commit(upload->index);
        upload->job.run = build;
        pool_submit(upload->service->builders, &upload->job);
    }
}

static bool recall(struct task *task)
{
    upload_of(task)->cancel = true;
    return false;
}

static enum progress arrive(struct task *task, struct frame **reply)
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
    free(upload);
}

static void destroy(struct task *task)
{
    struct upload *upload = upload_of(task);
    index_release(upload->index);
    upload->service->load.uploads--;
    upload->job.run = dispose;
    pool_submit(upload->service->janitor, &upload->job);
}

/* Its placement is the builder's to choose and to change. */
static device_set awaits(struct task *task)
{
    return engine_devices(upload_of(task)->service->engine);
}

const struct task_kind commit_kind = {PURPOSE_COMMIT, depart, recall, arrive, destroy, awaits};
