#include "daemon/service/upload.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/service/commit.h"
#include "daemon/service/reply.h"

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
    struct index *index = upload->index;
    if (!copy_box(index, begin, error) ||
        !space_init(&index->data.space, (enum metric)begin->metric, upload->type, begin->dimensions,
                    index->data.periods, error))
        return false;
    upload->points.space = index->data.space;
    return service_supports(upload->service, &index->data.space, error);
}

static bool would_fit(const struct index *index, const Knnd__UploadBegin *begin,
                      struct error *error)
{
    uint32_t rows = (uint32_t)begin->expected_rows, certain = begin->skip_invalid ? 0 : rows;
    const struct extent expected = {tree_shape(&index->data.space, certain, false), .rows = rows,
                                    .is_growing = certain == 0};
    return index_would_fit(index, &expected, error);
}

/* Memory is claimed as points arrive, so that their build is sure of it. */
static bool reserve(struct upload *upload, struct error *error)
{
    const struct points *points = &upload->points;
    const struct extent extent = {tree_shape(&points->space, points->count, false),
                                  .rows = points->rows, .is_growing = true};
    return index_reserve(upload->index, &extent, error);
}

struct task *upload_create(struct service *service, const Knnd__UploadBegin *begin,
                           const char *client, struct error *error)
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
        .task.kind = &commit_kind,
        .service = service,
        .index = index,
        .type = type,
        .skip_invalid = begin->skip_invalid,
    };
    snprintf(upload->client, sizeof upload->client, "%s", client);
    service->load.uploads++;
    index->data.is_labelled = begin->labelled;
    if (!dataset_name_columns(&index->data, begin->columns, begin->n_columns, error) ||
        !set_space(upload, begin, error) || !would_fit(index, begin, error) ||
        !reserve(upload, error)) {
        commit_kind.destroy(&upload->task);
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
