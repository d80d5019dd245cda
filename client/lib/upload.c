/* Uploads: an index is sent to the server by any number of appends, and published by a commit.
 *
 * The first call begins the upload, and no rows follow until the server has accepted that. Up to
 * then it can be begun again, after BUSY or on a new connection; from then on, any failure ends it.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/client.h"

struct knnd_upload {
    knnd_client *client;
    Knnd__UploadBegin begin;          /* owns its strings and arrays */
    char *coordinate_unit;            /* owns `begin`'s, unless that is the static default */
    struct temporary_name *temporary; /* for the client to remember after the commit */
    struct owner_key owner;           /* of the index, or of a temporary one that it replaces */
    uint64_t id;                      /* 0 unless the server has the upload */
    uint64_t serial;                  /* of the socket on which it was begun */
    struct list calls;                /* pending, oldest first */
    bool started;                     /* a call has been made, so the options are fixed */
    bool was_set_late;                /* an option was set after that */
    bool has_failed;                  /* the index can never be published */
    bool committed;                   /* a commit has been started */
    bool freed;                       /* by the caller; pending calls may still need it */
};

/* ---- The upload and its options ---- */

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
    list_init(&upload->calls);
    upload->begin.name = copy;
    upload->begin.dtype = (Knnd__Dtype)dtype;
    upload->begin.dimensions = dimensions;
    if (dtype == KNND_I64 || dtype_is_textual(dtype))
        upload->begin.metric = KNND__METRIC__METRIC_MATCH;
    return upload;
}

static void upload_free_if_unused(knnd_upload *upload)
{
    if (!upload->freed || !list_empty(&upload->calls))
        return;
    free_columns(&upload->begin);
    free(upload->begin.box);
    free(upload->begin.name);
    free(upload->coordinate_unit);
    free(upload->temporary);
    free(upload);
}

/* Has the server abandon the upload. Its pending calls fail when they next try to send. */
static void upload_abort(knnd_upload *upload)
{
    if (upload->id != 0)
        client_cancel(upload->client, upload->id);
    upload->id = 0;
    upload->has_failed = true;
}

void knnd_upload_free(knnd_upload *upload)
{
    if (upload == NULL)
        return;
    knnd_client *client = upload->client;
    if (!upload->committed)
        upload_abort(upload);
    upload->freed = true;
    upload_free_if_unused(upload);
    client_send(client);
}

/* A refused change is remembered, or the index would be other than the caller thinks. */
static bool may_change(knnd_upload *upload)
{
    upload->was_set_late = upload->started;
    return !upload->was_set_late;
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

void knnd_upload_set_tree(knnd_upload *upload, bool tree)
{
    if (may_change(upload))
        upload->begin.tree = tree;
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
    /* Set even if this fails, so that the index cannot become a public one by mistake. */
    upload->begin.temporary = temporary;
    free(upload->temporary);
    upload->temporary = temporary ? temporary_name_new(upload->begin.name) : NULL;
    if (!temporary)
        return KNND_OK;
    knnd_client *client = upload->client;
    knnd_status status = upload->temporary != NULL ? owner_open(client) : client_no_memory(client);
    upload->owner = client->owner.id;
    if (status != KNND_OK)
        upload_abort(upload);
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
        return client_no_memory(client);
    knnd_upload_set_expected_rows(upload, rows);
    knnd_status status = knnd_append(upload, points, NULL, rows);
    if (status == KNND_OK)
        status = knnd_commit(upload, NULL);
    knnd_upload_free(upload);
    return status;
}

/* ---- Appends and the commit ---- */

/* Large enough to amortise a request, and small enough that several overlap. */
#define PIECE_BYTES ((size_t)2 << 20)
/* Through a region: large enough for the server to copy on several threads. */
#define SHARED_PIECE_BYTES ((size_t)8 << 20)
#define SHARED_WINDOW 3
#define ADVICE_TO_RELOAD "; that ends the upload, so load the index again"

struct upload_call {
    knnd_call call;
    knnd_upload *upload; /* until the call is done */
    struct list in_upload;
    bool is_commit;

    const void *points;
    struct ragged_rows values, columns; /* in place of `points`, for ragged rows */
    const int64_t *labels;
    size_t rows, sent;
};

static struct upload_call *upload_call_of(const knnd_call *call)
{
    return CONTAINER_OF(call, struct upload_call, call);
}

static size_t row_size_of(const struct upload_call *self)
{
    const Knnd__UploadBegin *begin = &self->upload->begin;
    return begin->dimensions * real_size((knnd_dtype)begin->dtype);
}

static size_t label_size_of(const struct upload_call *self)
{
    return self->labels != NULL ? sizeof *self->labels : 0;
}

/* The bytes that so many rows could move through a region. */
static size_t shareable_bytes(const struct upload_call *self, size_t rows)
{
    bool is_match = self->upload->begin.metric == KNND__METRIC__METRIC_MATCH;
    return is_match || self->points == NULL ? 0 : rows * (row_size_of(self) + label_size_of(self));
}

/* The rows of the next piece through the region, or 0 if the socket suits it better. */
static size_t shared_rows(const struct upload_call *self)
{
    size_t rest = self->rows - self->sent, each = shareable_bytes(self, 1);
    if (rest * each < MIN_SHARED_BYTES)
        return 0;
    size_t most = MIN(region_size(region_of(&self->call)) / SHARED_WINDOW, SHARED_PIECE_BYTES);
    size_t rows = MIN(rest, array_rows_per_request(&self->call, each, most, 0));
    return most >= MIN_SHARED_BYTES ? rows : 0;
}

/* Rows must go in order. An append waits for a block of the region only while it has a piece in
 * flight, so that other calls cannot starve it. */
static bool may_append(const struct upload_call *self)
{
    const struct list *earlier = self->in_upload.previous;
    if (earlier != &self->upload->calls &&
        !list_empty(&CONTAINER_OF(earlier, struct upload_call, in_upload)->call.in_sending))
        return false;
    size_t size = shareable_bytes(self, shared_rows(self)), offset;
    return size == 0 || self->call.request_count == 0 ||
           (self->call.request_count < SHARED_WINDOW &&
            region_find(region_of(&self->call), size, &offset));
}

/* A commit waits until all appends have succeeded, so that it cannot publish an index with rows
 * missing. */
static bool is_ready(const knnd_call *call)
{
    const struct upload_call *self = upload_call_of(call);
    const knnd_upload *upload = self->upload;
    if (upload->has_failed)
        return true;
    if (upload->id != 0 && !self->is_commit)
        return may_append(self);
    return upload->calls.next == &self->in_upload && call->request_count == 0;
}

/* Sends so many of the next rows through the region, at that offset. */
static void send_shared(struct upload_call *self, size_t rows, size_t offset)
{
    ProtobufCBinaryData points = bytes_of(self->points, row_size_of(self), self->sent, rows);
    ProtobufCBinaryData labels = bytes_of(self->labels, label_size_of(self), self->sent, rows);
    Knnd__Span shared_points = span_of(offset, points.len);
    Knnd__Span shared_labels = span_of(offset + points.len, labels.len);
    Knnd__UploadPiece piece = KNND__UPLOAD_PIECE__INIT;
    piece.upload = self->upload->id;
    piece.coordinates_place_case = KNND__UPLOAD_PIECE__COORDINATES_PLACE_SHARED_COORDINATES;
    piece.shared_coordinates = &shared_points;
    piece.labels_place_case = KNND__UPLOAD_PIECE__LABELS_PLACE_SHARED_LABELS;
    piece.shared_labels = &shared_labels;

    struct client_region *region = region_of(&self->call);
    struct request *request = call_request(&self->call, KNND__REQUEST__BODY_UPLOAD_PIECE, &piece);
    if (request != NULL) {
        region_lend(region, request->id, offset, points.len + labels.len);
        region_write(region, shared_points.offset, points);
        region_write(region, shared_labels.offset, labels);
    }
}

/* Sends as many of the next rows as fit in a frame, and returns how many. */
static size_t send_inline(struct upload_call *self)
{
    Knnd__UploadPiece piece = KNND__UPLOAD_PIECE__INIT;
    bool is_table = self->values.offsets == NULL;
    size_t label_size = label_size_of(self);
    size_t rows = self->rows - self->sent;
    if (is_table) {
        size_t row_size = row_size_of(self);
        size_t most = array_rows_per_request(&self->call, row_size + label_size, PIECE_BYTES, 0);
        rows = MIN(rows, most);
        piece.coordinates = bytes_of(self->points, row_size, self->sent, rows);
    } else {
        const struct ragged_budget budget = {PIECE_BYTES, label_size, self->columns.element_size};
        rows = ragged_rows_per_request(&self->call, &self->values, self->sent, rows, budget);
        piece.coordinates = ragged_bytes(&self->values, self->sent, rows);
        if (self->columns.offsets != NULL)
            piece.columns = ragged_bytes(&self->columns, self->sent, rows);
    }
    piece.upload = self->upload->id;
    piece.labels = bytes_of(self->labels, label_size, self->sent, rows);
    if (is_table || ragged_lengths(&self->call, &self->values, self->sent, rows, &piece.lengths))
        call_request(&self->call, KNND__REQUEST__BODY_UPLOAD_PIECE, &piece);
    free(piece.lengths.data);
    return rows;
}

static void send_piece(struct upload_call *self)
{
    size_t rest = self->rows - self->sent;
    size_t expected = shareable_bytes(self, MAX(rest, self->upload->begin.expected_rows));
    if (shareable_bytes(self, rest) >= MIN_SHARED_BYTES &&
        connection_ask_for_region(&self->call.client->connection, expected))
        return;

    size_t rows = shared_rows(self), offset;
    if (rows > 0 && region_find(region_of(&self->call), shareable_bytes(self, rows), &offset))
        send_shared(self, rows, offset);
    else
        rows = send_inline(self);
    self->sent += rows;
    if (self->sent == self->rows)
        call_sent_all(&self->call);
}

static void produce(knnd_call *call)
{
    struct upload_call *self = upload_call_of(call);
    if (self->upload->has_failed) {
        call_fail(call, KNND_INVALID, "the upload has already failed");
    } else if (self->upload->id == 0) {
        call_request(call, KNND__REQUEST__BODY_UPLOAD_BEGIN, &self->upload->begin);
    } else if (self->is_commit) {
        Knnd__UploadCommit commit = KNND__UPLOAD_COMMIT__INIT;
        commit.upload = self->upload->id;
        call_request(call, KNND__REQUEST__BODY_UPLOAD_COMMIT, &commit);
        call_sent_all(call);
    } else {
        send_piece(self);
    }
}

static bool consume(knnd_call *call, struct request *request, const Knnd__Reply *reply)
{
    if (request->body == KNND__REQUEST__BODY_UPLOAD_BEGIN) {
        upload_call_of(call)->upload->id = request->id;
        upload_call_of(call)->upload->serial = knnd_poll_serial(call->client);
    }
    return report_consume(call, request, reply);
}

static const char *retry_blocker(const knnd_call *call, knnd_status why)
{
    (void)why;
    const knnd_upload *upload = upload_call_of(call)->upload;
    return upload->id != 0 || upload->has_failed ? ADVICE_TO_RELOAD : NULL;
}

/* A commit changes which index the name leads to. If a commit of a temporary index may have taken
 * effect, the name counts as temporary, so that it never leads to a public index by mistake. */
static void note_commit(const knnd_call *call, knnd_upload *upload)
{
    struct owner *owner = &call->client->owner;
    if (upload->temporary != NULL && (call->status == KNND_OK || call->may_have_applied)) {
        upload->temporary->owner = upload->owner;
        owner_remember(owner, upload->temporary);
        upload->temporary = NULL;
    } else if (call->status == KNND_OK && call->owner.is_set) {
        owner_forget(owner, upload->begin.name);
    }
}

static void finish(knnd_call *call)
{
    struct upload_call *self = upload_call_of(call);
    if (self->upload == NULL)
        return;
    if (self->is_commit)
        note_commit(call, self->upload);
    if (call->status != KNND_OK)
        upload_abort(self->upload);
    list_remove(&self->in_upload);
    upload_free_if_unused(self->upload);
    self->upload = NULL;
}

static bool is_lost(const knnd_upload *upload)
{
    const knnd_client *client = upload->client;
    return upload->id != 0 && (client->connection.state != CONNECTION_OPEN ||
                               upload->serial != knnd_poll_serial(client));
}

static knnd_call *start(knnd_upload *upload)
{
    static const struct call_kind kind = {.size = sizeof(struct upload_call),
                                          .is_ready = is_ready,
                                          .produce = produce,
                                          .consume = consume,
                                          .retry_blocker = retry_blocker,
                                          .finish = finish};
    knnd_client *client = upload->client;
    client_probe(client);
    knnd_call *call = call_new(client, &kind);
    if (call != NULL && (upload->has_failed || upload->committed))
        call_fail(call, KNND_INVALID, "the upload %s",
                  upload->has_failed ? "has already failed" : "is already committed");
    else if (call != NULL && upload->was_set_late)
        call_fail(call, KNND_INVALID, "an upload's options must be set before its first append");
    else if (call != NULL && is_lost(upload))
        call_fail(call, KNND_CONNECTION, "%s" ADVICE_TO_RELOAD, client->connection.failure.text);

    if (!upload->started && !upload->begin.temporary)
        upload->owner = owner_of(&client->owner, upload->begin.name);
    upload->started = true;
    if (call != NULL && call->status == KNND_PENDING) {
        call->owner = upload->owner;
        upload_call_of(call)->upload = upload;
        list_append(&upload->calls, &upload_call_of(call)->in_upload);
    } else if (!upload->committed) {
        upload_abort(upload);
    }
    return call;
}

/* `misuse` says why the upload cannot take rows of the caller's kind, or is NULL. */
static knnd_call *start_append(knnd_upload *upload, const int64_t *labels, size_t rows,
                               const char *misuse)
{
    bool is_labelled = upload->begin.labelled;
    knnd_call *call = start(upload);
    if (call == NULL)
        return NULL;
    if (misuse == NULL && rows > 0 && (labels != NULL) != is_labelled)
        misuse = labels != NULL ? "labels need knnd_upload_set_labelled()" : "the labels are NULL";
    if (misuse != NULL)
        call_fail(call, KNND_INVALID, "%s", misuse);
    upload_call_of(call)->labels = labels;
    upload_call_of(call)->rows = rows;
    return call;
}

knnd_call *knnd_start_append(knnd_upload *upload, const void *points, const int64_t *labels,
                             size_t rows)
{
    knnd_client *client = upload->client;
    knnd_dtype dtype = (knnd_dtype)upload->begin.dtype;
    uint32_t dimensions = upload->begin.dimensions;
    knnd_call *call = start_append(
        upload, labels, rows, dtype_is_textual(dtype) ? "text needs knnd_append_text()" : NULL);
    if (call != NULL && array_check(call, dtype, points, rows, dimensions))
        upload_call_of(call)->points = points;
    client_send(client);
    return call;
}

knnd_call *knnd_start_append_keywords(knnd_upload *upload, const uint32_t *columns,
                                      const int64_t *values, const uint64_t *offsets,
                                      const int64_t *labels, size_t rows)
{
    knnd_client *client = upload->client;
    bool is_valid = upload->begin.dtype == KNND__DTYPE__DTYPE_I64;
    knnd_call *call =
        start_append(upload, labels, rows, is_valid ? NULL : "keywords need KNND_I64");
    if (call != NULL) {
        struct upload_call *self = upload_call_of(call);
        self->values = (struct ragged_rows){values, sizeof *values, offsets};
        self->columns = (struct ragged_rows){columns, sizeof *columns, offsets};
        if (ragged_check(call, &self->values, rows))
            ragged_check(call, &self->columns, rows);
    }
    client_send(client);
    return call;
}

knnd_call *knnd_start_append_text(knnd_upload *upload, const char *text, const uint64_t *offsets,
                                  const int64_t *labels, size_t rows)
{
    knnd_client *client = upload->client;
    bool is_valid = dtype_is_textual((knnd_dtype)upload->begin.dtype);
    knnd_call *call =
        start_append(upload, labels, rows, is_valid ? NULL : "text needs KNND_TOKENS or KNND_TEXT");
    if (call != NULL) {
        upload_call_of(call)->values = (struct ragged_rows){text, sizeof *text, offsets};
        ragged_check(call, &upload_call_of(call)->values, rows);
    }
    client_send(client);
    return call;
}

knnd_call *knnd_start_commit(knnd_upload *upload)
{
    knnd_call *call = start(upload);
    if (knnd_call_status(call) == KNND_PENDING)
        upload->committed = upload_call_of(call)->is_commit = true;
    client_send(upload->client);
    return call;
}

knnd_status knnd_append(knnd_upload *upload, const void *points, const int64_t *labels, size_t rows)
{
    return call_complete(upload->client, knnd_start_append(upload, points, labels, rows), NULL);
}

knnd_status knnd_append_keywords(knnd_upload *upload, const uint32_t *columns,
                                 const int64_t *values, const uint64_t *offsets,
                                 const int64_t *labels, size_t rows)
{
    return call_complete(upload->client,
                         knnd_start_append_keywords(upload, columns, values, offsets, labels, rows),
                         NULL);
}

knnd_status knnd_append_text(knnd_upload *upload, const char *text, const uint64_t *offsets,
                             const int64_t *labels, size_t rows)
{
    return call_complete(upload->client,
                         knnd_start_append_text(upload, text, offsets, labels, rows), NULL);
}

knnd_status knnd_commit(knnd_upload *upload, knnd_report **report)
{
    return call_complete(upload->client, knnd_start_commit(upload), report);
}
