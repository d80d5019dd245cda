#include "daemon/service/upload.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/base/log.h"
#include "daemon/service/reply.h"
#include "proto/util/clock.h"
#include "proto/util/cores.h"

/* Builds use every core, so they must yield to the threads that answer queries. */
#define BUILD_NICENESS 10

struct upload {
    struct task task;
    struct job job; /* for a builder, and in the end for the janitor */
    struct service *service;
    struct index *index;
    enum scalar type; /* of its pieces */
    struct points points;
    size_t label_capacity;
    struct tree_shape shape; /* once it is planned */
    bool skip_invalid;
    atomic_bool cancel;
    uint64_t committed;
    struct error error; /* why the index has no resident */
};

static struct upload *upload_of(struct task *task)
{
    return CONTAINER_OF(task, struct upload, task);
}

/* ---- On a builder ---- */

/* Depends on what was loaded and on nothing else, so that replicas agree. */
static uint64_t generation_of(const struct index *index, const struct points *points)
{
    const uint32_t options[] = {type_to_wire(index->data.space.type), index->data.space.dimensions,
                                index->data.space.metric, points->rows, index->data.is_labelled};
    uint64_t hash = XXH3_64bits(options, sizeof options);
    for (size_t i = 0; i < index->data.column_count; i++)
        hash =
            XXH3_64bits_withSeed(index->data.columns[i], strlen(index->data.columns[i]) + 1, hash);
    if (index->data.periods != NULL)
        hash = XXH3_64bits_withSeed(index->data.periods,
                                    index->data.space.dimensions * sizeof(double), hash);
    if (index->data.is_labelled)
        hash = XXH3_64bits_withSeed(index->data.labels, points->rows * sizeof *index->data.labels,
                                    hash);
    hash = XXH3_64bits_withSeed(points->ids, points->count * sizeof *points->ids, hash);
    hash = XXH3_64bits_withSeed(points->values, points->count * points_row_size(points), hash);
    return hash != 0 ? hash : 1;
}

static bool prepare(struct upload *upload, struct error *error)
{
    struct engine *engine = upload->service->engine;
    return engine->prepare(engine, &upload->shape, error);
}

/* Only a head start: the builder prepares again, and reports any failure. */
static void *prepare_early(void *upload)
{
    struct error ignored;
    prepare(upload, &ignored);
    return NULL;
}

/* Builds the tree while its kernels compile. */
static bool build_tree(struct upload *upload)
{
    struct index *index = upload->index;
    pthread_t compiler;
    bool compiling = !upload->cancel && pthread_create(&compiler, NULL, prepare_early, upload) == 0;
    index->data.generation = generation_of(index, &upload->points);
    index->data.tree = tree_build(&upload->points, upload->shape.rotated, cores_available(),
                                  &upload->cancel, &upload->error);
    if (compiling)
        pthread_join(compiler, NULL);
    return index->data.tree != NULL;
}

static void build(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    struct engine *engine = upload->service->engine;
    struct index *index = upload->index;
    setpriority(PRIO_PROCESS, (id_t)gettid(), BUILD_NICENESS); /* its threads inherit this */

    upload->shape = tree_plan(&upload->points, engine->rotation, cores_available());
    bool built = index_reserve(index, &upload->shape, &upload->error) && build_tree(upload);
    points_clear(&upload->points);
    if (built && prepare(upload, &upload->error))
        index->resident = engine->admit(engine, index->data.tree, &upload->error);
    task_post(&upload->task);
}

/* ---- On the loop ---- */

static void depart(struct task *task)
{
    struct upload *upload = upload_of(task);
    upload->committed = upload->service->now();
    index_commit(upload->index);
    upload->job.run = build;
    pool_submit(upload->service->builders, &upload->job);
}

static bool recall(struct task *task)
{
    upload_of(task)->cancel = true;
    return false;
}

static struct frame *publish(struct task *task)
{
    struct upload *upload = upload_of(task);
    struct index *index = upload->index;
    if (index->resident == NULL || !index_publish(index, &upload->error)) {
        log_error("loading %s: %s", index->name, upload->error.message);
        upload->service->counters.failed_requests++;
        return reply_error(task->id, &upload->error);
    }
    const struct tree_shape *shape = &index->data.tree->shape;
    log_line("loaded %s: %u x %u %s, generation %016" PRIx64 ", built in %.2f s", index->name,
             shape->points, space_columns(&index->data.space), scalar_name(shape->type),
             index->data.generation, (double)(upload->service->now() - upload->committed) / SECOND);
    return reply_index(task->id, false, index);
}

static enum progress arrive(struct task *task, struct frame **reply)
{
    *reply = publish(task);
    return PROGRESS_DONE;
}

static void dispose(struct job *job)
{
    struct upload *upload = CONTAINER_OF(job, struct upload, job);
    points_clear(&upload->points);
    free(upload);
}

static void destroy(struct task *task)
{
    struct upload *upload = upload_of(task);
    index_release(upload->index);
    upload->job.run = dispose;
    pool_submit(upload->service->janitor, &upload->job);
}

static const struct task_kind upload_kind = {depart, recall, arrive, destroy};

static bool check_begin(const Knnd__UploadBegin *begin, enum scalar *type, struct error *error)
{
    if (!names_check_index(begin->name, error) || !type_from_wire(begin->type, type, error))
        return false;
    if ((unsigned)begin->metric >= METRICS)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know metric %d",
                    (int)begin->metric);
    if (begin->dimensions == 0 || begin->dimensions > MAX_DIMENSIONS)
        return FAIL(error, begin->dimensions == 0 ? ERROR_INVALID : ERROR_LIMIT,
                    "an index has 1 to %d dimensions, not %u", MAX_DIMENSIONS, begin->dimensions);
    if (begin->n_columns != 0 && begin->n_columns != begin->dimensions)
        return FAIL(error, ERROR_INVALID, "there are %zu column names for %u dimensions",
                    begin->n_columns, begin->dimensions);
    if (begin->n_box != 0 && begin->n_box != begin->dimensions)
        return FAIL(error, ERROR_INVALID, "the box has %zu sides for %u dimensions", begin->n_box,
                    begin->dimensions);
    if (begin->expected_rows > MAX_ROWS)
        return FAIL(error, ERROR_LIMIT, "an index holds at most %u rows, not %" PRIu64, MAX_ROWS,
                    begin->expected_rows);
    return names_check_columns(begin->columns, begin->n_columns, error);
}

/* A box in which nothing wraps is no box. */
static bool copy_box(struct index *index, const Knnd__UploadBegin *begin, struct error *error)
{
    bool wraps = false;
    for (size_t j = 0; j < begin->n_box; j++)
        wraps |= begin->box[j] != INFINITY;
    if (!wraps)
        return true;
    index->data.periods = malloc(begin->n_box * sizeof *begin->box);
    if (index->data.periods == NULL)
        return error_no_memory(error);
    memcpy(index->data.periods, begin->box, begin->n_box * sizeof *begin->box);
    return true;
}

static bool set_space(struct upload *upload, const Knnd__UploadBegin *begin, struct error *error)
{
    const struct engine *engine = upload->service->engine;
    struct index *index = upload->index;
    if (!copy_box(index, begin, error) ||
        !space_init(&index->data.space, (enum metric)begin->metric, upload->type, begin->dimensions,
                    index->data.periods, error))
        return false;
    upload->points.space = index->data.space;
    if (index->data.space.type == SCALAR_F64 && !engine->has_f64)
        return FAIL(error, ERROR_UNSUPPORTED, "%s has no float64: %s", engine->name,
                    index->data.space.metric == METRIC_SPHERE ? "the sphere metric needs it"
                                                              : "load the points as f32");
    return true;
}

static bool would_fit(const struct index *index, const Knnd__UploadBegin *begin,
                      struct error *error)
{
    uint32_t certain = begin->skip_invalid ? 0 : (uint32_t)begin->expected_rows;
    struct tree_shape expected = tree_shape(&index->data.space, certain, false);
    return index_would_fit(index, &expected, error);
}

/* Memory is claimed as points arrive, which also bounds what uploads can take of the host's. A
 * skipped row still has its label there, so it counts until the build. */
static bool reserve(struct upload *upload, struct error *error)
{
    const struct points *points = &upload->points;
    uint32_t held = upload->index->data.is_labelled ? points->rows : points->count;
    struct tree_shape shape = tree_shape(&points->space, held, false);
    return index_reserve(upload->index, &shape, error);
}

struct task *upload_create(struct service *service, const Knnd__UploadBegin *begin,
                           struct error *error)
{
    enum scalar type;
    if (!check_begin(begin, &type, error))
        return NULL;

    struct upload *upload = malloc(sizeof *upload);
    struct index *index = upload ? index_create(&service->catalogue, begin->name) : NULL;
    if (index == NULL) {
        free(upload);
        error_no_memory(error);
        return NULL;
    }
    *upload = (struct upload){
        .task.kind = &upload_kind,
        .service = service,
        .index = index,
        .type = type,
        .skip_invalid = begin->skip_invalid,
    };
    index->data.is_labelled = begin->labelled;
    if (!dataset_name_columns(&index->data, begin->columns, begin->n_columns, error) ||
        !set_space(upload, begin, error) || !would_fit(index, begin, error) ||
        !reserve(upload, error)) {
        destroy(&upload->task);
        return NULL;
    }
    return &upload->task;
}

/* For rows that the points have yet to take. */
static bool append_labels(struct upload *upload, const ProtobufCBinaryData *labels, size_t rows,
                          struct error *error)
{
    struct index *index = upload->index;
    if (!index->data.is_labelled)
        return labels->len == 0 ||
               FAIL(error, ERROR_INVALID, "the piece has labels, but the upload is not labelled");
    if (labels->len != rows * sizeof(int64_t))
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of labels are not an int64 for each of %zu rows", labels->len, rows);
    size_t count = upload->points.rows + rows;
    if (count > upload->label_capacity) {
        int64_t *grown = realloc(index->data.labels, (count + count / 2) * sizeof *grown);
        if (grown == NULL)
            return error_no_memory(error);
        index->data.labels = grown;
        upload->label_capacity = count + count / 2;
    }
    if (rows > 0)
        memcpy(index->data.labels + upload->points.rows, labels->data, labels->len);
    return true;
}

bool upload_append(struct task *task, const Knnd__UploadPiece *piece, struct error *error)
{
    struct upload *upload = upload_of(task);
    struct points *points = &upload->points;
    size_t row_size = space_columns(&points->space) * scalar_size(upload->type), rows;
    return rows_from_wire(&piece->coordinates, row_size, &rows, error) &&
           append_labels(upload, &piece->labels, rows, error) &&
           points_append(points, upload->type, piece->coordinates.data, rows, upload->skip_invalid,
                         error) &&
           reserve(upload, error);
}
