#include "daemon/core/catalogue/upload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/catalogue/kind.h"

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
