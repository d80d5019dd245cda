/* An upload's options, and its life. Its calls are in append.c. */
#include "client/lib/upload.h"

#include <stdlib.h>
#include <string.h>

static void free_columns(Knnd__UploadBegin *begin)
{
    for (size_t i = 0; i < begin->n_columns; i++)
        free(begin->columns[i]);
    free(begin->columns);
    begin->columns = NULL;
    begin->n_columns = 0;
}

knnd_upload *knnd_upload_new(knnd_client *client, const char *name, knnd_dtype dtype,
                             uint32_t dimensions)
{
    knnd_upload *upload = malloc(sizeof *upload);
    char *copy = upload != NULL ? strdup(name) : NULL;
    if (copy == NULL) {
        free(upload);
        return NULL;
    }
    *upload = (knnd_upload){.client = client, .begin = KNND__UPLOAD_BEGIN__INIT};
    list_init(&upload->steps);
    upload->begin.name = copy;
    upload->begin.dtype = (Knnd__Dtype)dtype;
    upload->begin.dimensions = dimensions;
    if (dtype == KNND_I64 || dtype_is_textual(dtype))
        upload->begin.metric = KNND__METRIC__METRIC_MATCH;
    return upload;
}

void upload_spoil(knnd_upload *upload)
{
    if (upload->id != 0)
        client_cancel(upload->client, upload->id);
    upload->id = 0;
    upload->spoilt = true;
}

void knnd_upload_free(knnd_upload *upload)
{
    if (upload == NULL)
        return;
    knnd_client *client = upload->client;
    if (!upload->committed)
        upload_spoil(upload);
    upload->freed = true;
    upload_collect(upload);
    client_send(client);
}

void upload_collect(knnd_upload *upload)
{
    if (!upload->freed || !list_empty(&upload->steps))
        return;
    free_columns(&upload->begin);
    free(upload->begin.box);
    free(upload->begin.name);
    free(upload->coordinate_unit);
    free(upload->temporary);
    free(upload);
}

/* A refused change is remembered, or the index would be other than its owner thinks. */
static bool may_change(knnd_upload *upload)
{
    upload->meddled = upload->started;
    return !upload->meddled;
}

knnd_status knnd_upload_set_columns(knnd_upload *upload, const char *const *names)
{
    Knnd__UploadBegin *begin = &upload->begin;
    if (!may_change(upload))
        return KNND_INVALID;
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
    if (may_change(upload))
        upload->begin.metric = (Knnd__Metric)metric;
}

void knnd_upload_set_gram(knnd_upload *upload, uint32_t gram)
{
    if (may_change(upload))
        upload->begin.gram = gram;
}

void knnd_upload_set_ignore_case(knnd_upload *upload, bool ignore)
{
    if (may_change(upload))
        upload->begin.ignore_case = ignore;
}

knnd_status knnd_upload_set_coordinate_unit(knnd_upload *upload, const char *unit)
{
    if (!may_change(upload))
        return KNND_INVALID;
    char *copy = strdup(unit != NULL ? unit : "");
    if (copy == NULL)
        return KNND_NO_MEMORY;
    free(upload->coordinate_unit);
    upload->begin.coordinate_unit = upload->coordinate_unit = copy;
    return KNND_OK;
}

knnd_status knnd_upload_set_box(knnd_upload *upload, const double *periods)
{
    Knnd__UploadBegin *begin = &upload->begin;
    if (!may_change(upload))
        return KNND_INVALID;
    double *box = reallocarray(begin->box, (size_t)begin->dimensions + 1, sizeof *box);
    if (box == NULL)
        return KNND_NO_MEMORY;
    begin->n_box = begin->dimensions;
    begin->box = memcpy(box, periods, begin->n_box * sizeof *box);
    return KNND_OK;
}

void knnd_upload_set_labelled(knnd_upload *upload, bool labelled)
{
    if (may_change(upload))
        upload->begin.labelled = labelled;
}

void knnd_upload_set_skip_invalid(knnd_upload *upload, bool skip)
{
    if (may_change(upload))
        upload->begin.skip_invalid = skip;
}

knnd_status knnd_upload_set_temporary(knnd_upload *upload, bool temporary)
{
    if (!may_change(upload))
        return KNND_INVALID;
    /* Even after a failure, so that the index cannot become a public one by mistake. */
    upload->begin.temporary = temporary;
    free(upload->temporary);
    upload->temporary = temporary ? temporary_new(upload->begin.name) : NULL;
    if (!temporary)
        return KNND_OK;
    knnd_client *client = upload->client;
    knnd_status status =
        upload->temporary != NULL ? owner_open(client) : call_complete(client, NULL, NULL);
    upload->owner = client->owner.id;
    if (status != KNND_OK)
        upload_spoil(upload);
    return status;
}

void knnd_upload_set_expected_rows(knnd_upload *upload, uint64_t rows)
{
    if (may_change(upload))
        upload->begin.expected_rows = rows;
}

knnd_status knnd_load(knnd_client *client, const char *name, knnd_dtype dtype, const void *points,
                      size_t rows, uint32_t dimensions)
{
    knnd_upload *upload = knnd_upload_new(client, name, dtype, dimensions);
    if (upload == NULL)
        return call_complete(client, NULL, NULL);
    knnd_upload_set_expected_rows(upload, rows);
    knnd_status status = knnd_append(upload, points, NULL, rows);
    if (status == KNND_OK)
        status = knnd_commit(upload, NULL);
    knnd_upload_free(upload);
    return status;
}
