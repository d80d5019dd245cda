#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/client.h"

/* Large enough to amortise a request, and small enough that several overlap. */
#define BYTES_PER_PIECE ((size_t)2 << 20)

struct knnd_upload {
    knnd_client *client;
    Knnd__UploadBegin begin; /* owns its strings and arrays */
    uint64_t id;             /* once begun */
    bool spoilt;             /* a call is known to have failed */
    bool committed;
};

struct append {
    knnd_call call;
    const void *points;
    const int64_t *labels;
    size_t row_size, rows, sent;
};

static void free_columns(Knnd__UploadBegin *begin)
{
    for (size_t i = 0; i < begin->n_columns; i++)
        free(begin->columns[i]);
    free(begin->columns);
    begin->columns = NULL;
    begin->n_columns = 0;
}

knnd_upload *knnd_upload_new(knnd_client *client, const char *name, knnd_type type,
                             uint32_t dimensions)
{
    knnd_upload *upload = malloc(sizeof *upload);
    char *copy = upload != NULL ? strdup(name) : NULL;
    if (copy == NULL) {
        free(upload);
        return NULL;
    }
    *upload = (knnd_upload){.client = client, .begin = KNND__UPLOAD_BEGIN__INIT};
    upload->begin.name = copy;
    upload->begin.type = (Knnd__Type)type;
    upload->begin.dimensions = dimensions;
    return upload;
}

void knnd_upload_free(knnd_upload *upload)
{
    if (upload == NULL)
        return;
    if (upload->id != 0 && !upload->committed) {
        client_cancel(upload->client, upload->id);
        client_send(upload->client);
    }
    free_columns(&upload->begin);
    free(upload->begin.box);
    free(upload->begin.name);
    free(upload);
}

knnd_status knnd_upload_set_columns(knnd_upload *upload, const char *const *names)
{
    Knnd__UploadBegin *begin = &upload->begin;
    free_columns(begin);
    begin->columns = calloc((size_t)begin->dimensions + 1, sizeof *begin->columns);
    if (begin->columns == NULL)
        return KNND_NO_MEMORY;
    for (; begin->n_columns < begin->dimensions; begin->n_columns++) {
        begin->columns[begin->n_columns] = strdup(names[begin->n_columns]);
        if (begin->columns[begin->n_columns] == NULL) {
            free_columns(begin);
            return KNND_NO_MEMORY;
        }
    }
    return KNND_OK;
}

void knnd_upload_set_metric(knnd_upload *upload, knnd_metric metric)
{
    upload->begin.metric = (Knnd__Metric)metric;
}

knnd_status knnd_upload_set_box(knnd_upload *upload, const double *periods)
{
    Knnd__UploadBegin *begin = &upload->begin;
    double *box = reallocarray(begin->box, (size_t)begin->dimensions + 1, sizeof *box);
    if (box == NULL)
        return KNND_NO_MEMORY;
    begin->n_box = begin->dimensions;
    begin->box = memcpy(box, periods, begin->n_box * sizeof *box);
    return KNND_OK;
}

void knnd_upload_set_labelled(knnd_upload *upload, bool labelled)
{
    if (upload->id == 0) /* appends must go on as the server expects them */
        upload->begin.labelled = labelled;
}

void knnd_upload_set_skip_invalid(knnd_upload *upload, bool skip)
{
    upload->begin.skip_invalid = skip;
}

void knnd_upload_set_expected_rows(knnd_upload *upload, uint64_t rows)
{
    upload->begin.expected_rows = rows;
}

/* Starts a call on the upload, and with the first one begins it. */
static knnd_call *start(knnd_upload *upload, const struct call_kind *kind)
{
    knnd_call *call = call_new(upload->client, kind);
    if (call != NULL && (upload->spoilt || upload->committed))
        call_fail(call, KNND_INVALID, "the upload %s",
                  upload->spoilt ? "has already failed" : "is already committed");
    if (call != NULL && upload->id == 0) {
        struct request *begin =
            call_request(call, KNND__REQUEST__BODY_UPLOAD_BEGIN, &upload->begin);
        upload->id = begin != NULL ? begin->id : 0;
    }
    if (call != NULL && call->status == KNND_PENDING)
        call->upload = upload->id;
    else
        upload->spoilt = true;
    return call;
}

static void produce_piece(knnd_call *call)
{
    struct append *append = CONTAINER_OF(call, struct append, call);
    size_t label_size = append->labels != NULL ? sizeof *append->labels : 0;
    size_t fitting = call_rows_per_request(call, append->row_size + label_size, BYTES_PER_PIECE, 0);
    size_t rows = MIN(append->rows - append->sent, fitting);
    Knnd__UploadPiece piece = KNND__UPLOAD_PIECE__INIT;
    piece.upload = call->upload;
    piece.coordinates = bytes_of(append->points, append->row_size, append->sent, rows);
    piece.labels = bytes_of(append->labels, label_size, append->sent, rows);
    call_request(call, KNND__REQUEST__BODY_UPLOAD_PIECE, &piece);

    append->sent += rows;
    if (append->sent == append->rows)
        call_sent_all(call);
}

static void produce_commit(knnd_call *call)
{
    Knnd__UploadCommit commit = KNND__UPLOAD_COMMIT__INIT;
    commit.upload = call->upload;
    call_request(call, KNND__REQUEST__BODY_UPLOAD_COMMIT, &commit);
    call_sent_all(call);
}

/* Having no window keeps an upload's calls in the order that they were started. */
static const struct call_kind appending = {sizeof(struct append), UINT_MAX, produce_piece,
                                           report_consume};
static const struct call_kind committing = {sizeof(knnd_call), UINT_MAX, produce_commit,
                                            report_consume};

knnd_call *knnd_start_append(knnd_upload *upload, const void *points, const int64_t *labels,
                             size_t rows)
{
    knnd_type type = (knnd_type)upload->begin.type;
    knnd_call *call = start(upload, &appending);
    if (call != NULL && rows > 0 && (labels != NULL) != upload->begin.labelled)
        call_fail(call, KNND_INVALID, "%s",
                  labels != NULL ? "labels need knnd_upload_set_labelled()"
                                 : "the labels are NULL");
    if (call != NULL && call_check_array(call, type, points, rows, upload->begin.dimensions)) {
        struct append *append = CONTAINER_OF(call, struct append, call);
        append->points = points;
        append->labels = labels;
        append->row_size = upload->begin.dimensions * real_size(type);
        append->rows = rows;
    }
    client_send(upload->client);
    return call;
}

knnd_call *knnd_start_commit(knnd_upload *upload)
{
    knnd_call *call = start(upload, &committing);
    upload->committed |= knnd_call_status(call) == KNND_PENDING;
    client_send(upload->client);
    return call;
}

knnd_status knnd_append(knnd_upload *upload, const void *points, const int64_t *labels, size_t rows)
{
    knnd_status status =
        call_complete(upload->client, knnd_start_append(upload, points, labels, rows), NULL);
    upload->spoilt |= status != KNND_OK;
    return status;
}

knnd_status knnd_commit(knnd_upload *upload, knnd_report **report)
{
    return call_complete(upload->client, knnd_start_commit(upload), report);
}

knnd_status knnd_load(knnd_client *client, const char *name, knnd_type type, const void *points,
                      size_t rows, uint32_t dimensions)
{
    knnd_upload *upload = knnd_upload_new(client, name, type, dimensions);
    if (upload == NULL)
        return call_complete(client, NULL, NULL);
    knnd_upload_set_expected_rows(upload, rows);
    knnd_status status = knnd_append(upload, points, NULL, rows);
    if (status == KNND_OK)
        status = knnd_commit(upload, NULL);
    knnd_upload_free(upload);
    return status;
}
