#undef NDEBUG
#include "tests/fuzz/requests/checker.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "proto/arena.h"
#include "proto/wire.h"
#include "tests/fuzz/requests/fake_engine.h"

#define OWNER_BYTES 16

static size_t real_size(Knnd__Dtype type)
{
    assert(type == KNND__DTYPE__DTYPE_F32 || type == KNND__DTYPE__DTYPE_F64);
    return type == KNND__DTYPE__DTYPE_F32 ? sizeof(float) : sizeof(double);
}

/* The open request, or else the upload in progress, with that id; or NULL. */
static struct exchange *find(const struct checker *checker, uint64_t id, bool is_upload)
{
    struct exchange *each = checker->latest;
    while (each != NULL &&
           (each->request->id != id || !(is_upload ? each->is_uploading : each->is_open)))
        each = each->earlier;
    return each;
}

/* ---- Searches ---- */

static uint64_t rows_of(const Knnd__Query *query)
{
    if (query->source_case == KNND__QUERY__SOURCE_COORDINATES)
        return query->coordinates.len / (query->dimensions * real_size(query->dtype));
    return query->source_case == KNND__QUERY__SOURCE_OWN_ROWS ? query->own_rows : 0;
}

/* The points that each query could find. */
static uint32_t others_of(const struct exchange *exchange)
{
    const Knnd__Query *query = exchange->request->query;
    return exchange->points - (query->source_case == KNND__QUERY__SOURCE_OWN_ROWS);
}

enum validity {
    VALID,
    DOUBTFUL, /* it depends on the index */
    INVALID,
};

static double value_at(ProtobufCBinaryData values, size_t size, size_t at)
{
    union {
        float f32;
        double f64;
    } value;
    memcpy(&value, values.data + at * size, size);
    return size == sizeof(float) ? value.f32 : value.f64;
}

/* The validity of one row of a query that was answered. */
static enum validity validity_of(const Knnd__Query *query, size_t row)
{
    if (query->question_case == KNND__QUERY__QUESTION_RADII &&
        isnan(value_at(query->radii, sizeof(double), row)))
        return INVALID;
    if (query->source_case != KNND__QUERY__SOURCE_COORDINATES)
        return VALID;
    enum validity validity = VALID;
    for (size_t at = row * query->dimensions; at < (row + 1) * query->dimensions; at++) {
        double size = fabs(value_at(query->coordinates, real_size(query->dtype), at));
        if (!isfinite(size))
            return INVALID;
        if (query->skip_invalid && (size < 1e-9 || size > 90))
            validity = DOUBTFUL;
    }
    return validity;
}

/* Checks a count, where no distance limits it. */
static void check_count(const struct exchange *exchange, size_t row, uint32_t count)
{
    const Knnd__Query *query = exchange->request->query;
    enum validity validity = validity_of(query, row);
    assert(validity != INVALID || (query->skip_invalid && count == 0));
    if (exchange->points == 0 || (validity != VALID && count == 0))
        return;
    if (query->question_case == KNND__QUERY__QUESTION_RADIUS && query->radius == INFINITY)
        assert(count == others_of(exchange));
    if (query->question_case == KNND__QUERY__QUESTION_K &&
        query->reach_case == KNND__QUERY__REACH__NOT_SET)
        assert(count == MIN(query->k, others_of(exchange)));
}

/* Returns how many neighbours the piece has. The fake engine's come in order of id. */
static size_t check_lists(struct exchange *exchange, const Knnd__Neighbours *piece, size_t rows)
{
    const Knnd__Query *query = exchange->request->query;
    const unaligned_u32 *counts = (const void *)piece->counts.data,
                        *ids = (const void *)piece->ids.data;
    bool is_self_join = query->source_case == KNND__QUERY__SOURCE_OWN_ROWS;
    size_t total = 0;
    for (size_t row = 0; row < rows; total += counts[row++]) {
        assert(query->question_case != KNND__QUERY__QUESTION_K || counts[row] <= query->k);
        for (size_t at = total; piece->ids.len > 0 && at < total + counts[row]; at++) {
            assert(ids[at] >= exchange->least_id && ids[at] != UINT32_MAX);
            assert(!is_self_join || ids[at] != piece->first_row + row);
            exchange->least_id += is_self_join && exchange->least_id == piece->first_row + row;
            assert(exchange->points == 0 || ids[at] == exchange->least_id);
            exchange->least_id = ids[at] + 1;
        }
        exchange->found += counts[row];
        if (row + 1 < rows || !piece->continued) {
            check_count(exchange, exchange->rows + row, exchange->found);
            exchange->least_id = exchange->found = 0;
        }
    }
    return total;
}

static void check_neighbours(struct exchange *exchange, const Knnd__Neighbours *piece, bool more)
{
    const Knnd__Query *query = exchange->request->query;
    bool is_kth = query->detail == KNND__DETAIL__DETAIL_KTH;
    bool is_full = query->detail == KNND__DETAIL__DETAIL_FULL;
    bool has_ids = is_full || query->detail == KNND__DETAIL__DETAIL_IDS;
    size_t real = real_size(piece->dtype);
    size_t rows = is_kth ? piece->distances.len / real : piece->counts.len / sizeof(uint32_t);
    size_t total = is_kth ? rows : check_lists(exchange, piece, rows);

    assert(piece->counts.len == (is_kth ? 0 : rows * sizeof(uint32_t)));
    assert(piece->labels.len == 0 || (piece->ids.len == 0 && !query->row_numbers));
    assert(2 * piece->ids.len + piece->labels.len == (has_ids ? total * sizeof(int64_t) : 0));
    assert(piece->distances.len == (is_full || is_kth ? total * real : 0));
    assert(piece->keys.len == (query->with_keys ? piece->distances.len : 0));

    assert(piece->first_row == query->first_row + exchange->rows);
    assert(rows > 0 || !more);
    exchange->rows += rows - piece->continued;
    assert(more ? exchange->rows < rows_of(query) : exchange->rows == rows_of(query));
}

static void check_pairs(const struct exchange *exchange, const Knnd__Pairs *pairs)
{
    const Knnd__Query *query = exchange->request->query;
    assert(pairs->counts.len == query->edges.len - sizeof(double));
    assert(pairs->above == 0); /* the fake engine finds every pair a bin */
    uint64_t total = pairs->below;
    for (size_t at = 0; at < pairs->counts.len; at += sizeof total) {
        uint64_t count;
        memcpy(&count, pairs->counts.data + at, sizeof count);
        total += count;
    }
    uint64_t rows[INVALID + 1] = {0};
    for (size_t row = 0; row < rows_of(query); row++)
        rows[validity_of(query, row)]++;
    assert(rows[INVALID] == 0 || query->skip_invalid);
    assert(exchange->points == 0 ||
           (total >= rows[VALID] * others_of(exchange) &&
            total <= (rows[VALID] + rows[DOUBTFUL]) * others_of(exchange)));
}

static void check_answer(struct exchange *exchange, const Knnd__Reply *reply)
{
    const Knnd__Query *query = exchange->request->query;
    bool is_pairs = query->question_case == KNND__QUERY__QUESTION_EDGES;
    assert(reply->body_case == (is_pairs ? KNND__REPLY__BODY_PAIRS : KNND__REPLY__BODY_NEIGHBOURS));
    uint64_t generation = is_pairs ? reply->pairs->generation : reply->neighbours->generation;
    uint64_t pinned = query->generation != 0 ? query->generation : exchange->generation;
    assert(generation != 0 && (pinned == 0 || generation == pinned));
    exchange->generation = generation;

    if (is_pairs) {
        assert(!reply->more);
        check_pairs(exchange, reply->pairs);
    } else {
        check_neighbours(exchange, reply->neighbours, reply->more);
    }
}

static void check_tallies(const Knnd__Histogram *asked, const Knnd__Reply *reply)
{
    assert(reply->body_case == KNND__REPLY__BODY_TALLIES && !reply->more);
    assert(asked->generation == 0 || reply->tallies->generation == asked->generation);
    assert(reply->tallies->n_tallies == asked->n_bins && asked->n_bins > 0);
    for (size_t i = 0; i < asked->n_bins; i++) {
        const Knnd__Tally *found = reply->tallies->tallies[i];
        uint32_t column = asked->bins[i]->column;
        size_t bins = asked->bins[i]->edges.len / sizeof(double) - 1;
        assert(found->counts.len == bins * sizeof(uint64_t));
        assert(found->below == fake_engine_total(column, BIN_BELOW));
        assert(found->above == fake_engine_total(column, FIRST_BIN + bins));
        for (size_t bin = 0; bin < bins; bin++) {
            uint64_t count;
            memcpy(&count, found->counts.data + bin * sizeof count, sizeof count);
            assert(count == fake_engine_total(column, FIRST_BIN + bin));
        }
    }
}

/* The fake engine's matches are the first so many rows, which only text puts in another order. */
static size_t check_ranks(const Knnd__Match *asked, const Knnd__Matches *piece, size_t rows)
{
    const unaligned_u32 *counts = (const void *)piece->counts.data,
                        *ids = (const void *)piece->ids.data;
    const unaligned_u32 *edits = (const void *)piece->distances.data;
    size_t at = 0;
    for (size_t row = 0; row < rows; row++) {
        assert(counts[row] <= asked->k);
        for (uint32_t rank = 0; rank < counts[row]; rank++, at++) {
            assert(((const unaligned_u32 *)piece->scores.data)[at] > 0);
            if (asked->dtype == KNND__DTYPE__DTYPE_TEXT)
                assert(rank == 0 || (edits[at - 1] <= edits[at] &&
                                     piece->exact.data[at - 1] >= piece->exact.data[at]));
            else
                assert(piece->ids.len == 0 || ids[at] == rank);
        }
    }
    return at;
}

static void check_matches(struct exchange *exchange, const Knnd__Reply *reply)
{
    assert(reply->body_case == KNND__REPLY__BODY_MATCHES);
    const Knnd__Match *asked = exchange->request->match;
    const Knnd__Matches *piece = reply->matches;
    size_t rows = piece->counts.len / sizeof(uint32_t), total = check_ranks(asked, piece, rows);
    size_t edits = asked->dtype == KNND__DTYPE__DTYPE_TEXT ? total : 0;
    assert(asked->generation == 0 || piece->generation == asked->generation);
    assert(piece->labels.len == 0 || (piece->ids.len == 0 && !asked->row_numbers));
    assert(2 * piece->ids.len + piece->labels.len == total * sizeof(int64_t));
    assert(piece->scores.len == total * sizeof(uint32_t));
    assert(piece->distances.len == edits * sizeof(uint32_t) && piece->exact.len == edits);
    assert(piece->first_row == asked->first_row + exchange->rows && (rows > 0 || !reply->more));
    exchange->rows += rows;
    size_t due = asked->lengths.len / sizeof(uint32_t);
    assert(reply->more ? exchange->rows < due : exchange->rows == due);
}

/* ---- Regions ---- */

/* What the checker fills a room with after its last reply. */
#define RECLAIMED 0xa5

static bool is_in_region(const struct checker *checker, const Knnd__Span *span)
{
    return span != NULL && checker->region != NULL &&
           span->offset <= checker->region->memory.size &&
           span->size <= checker->region->memory.size - span->offset;
}

static ProtobufCBinaryData copy_span(const struct checker *checker, size_t offset, size_t size)
{
    uint8_t *copy = calloc(size + 1, 1);
    assert(copy != NULL);
    return (ProtobufCBinaryData){size, memcpy(copy, checker->region->memory.bytes + offset, size)};
}

static void note_span(struct checker *checker, const Knnd__Span *span)
{
    checker->has_overlap |= span->offset < checker->used;
    checker->used = MAX(checker->used, span->offset + span->size);
}

/* Puts any shared coordinates inline, where the checks look for them. */
static void follow_spans(struct checker *checker, Knnd__Query *query)
{
    if (query->source_case == KNND__QUERY__SOURCE_SHARED_COORDINATES &&
        is_in_region(checker, query->shared_coordinates)) {
        Knnd__Span *span = query->shared_coordinates;
        note_span(checker, span);
        query->source_case = KNND__QUERY__SOURCE_COORDINATES;
        query->coordinates = copy_span(checker, span->offset, span->size);
        knnd__span__free_unpacked(span, NULL);
    }
    if (is_in_region(checker, query->room))
        note_span(checker, query->room);
}

static void fetch_arrays(const struct checker *checker, const Knnd__Span *room,
                         Knnd__Neighbours *piece)
{
    ProtobufCBinaryData *arrays[] = {&piece->counts, &piece->ids, &piece->labels, &piece->distances,
                                     &piece->keys};
    struct wire_span spans[WIRE_ARRAYS];
    assert(piece->shared.len == sizeof spans && is_in_region(checker, room));
    memcpy(spans, piece->shared.data, sizeof spans);
    for (size_t i = 0; i < WIRE_ARRAYS; i++) {
        assert(arrays[i]->data == NULL && spans[i].offset % ROOM_ALIGNMENT == 0);
        assert(spans[i].offset >= room->offset &&
               spans[i].offset + spans[i].size <= room->offset + room->size);
        *arrays[i] = copy_span(checker, spans[i].offset, spans[i].size);
    }
}

/* The room of a request that has had its last reply, or NULL. */
static const Knnd__Span *reclaimed_room(const struct checker *checker,
                                        const struct exchange *exchange)
{
    const Knnd__Request *request = exchange->request;
    bool has_room = request->body_case == KNND__REQUEST__BODY_QUERY && exchange->had_region &&
                    is_in_region(checker, request->query->room);
    return has_room && !exchange->is_open ? request->query->room : NULL;
}

/* ---- Uploads ---- */

static void follow_piece(const struct checker *checker, const Knnd__UploadPiece *piece, bool ok)
{
    struct exchange *upload = find(checker, piece->upload, true);
    assert(upload != NULL || !ok);
    if (ok) {
        const Knnd__UploadBegin *begin = upload->request->upload_begin;
        size_t value =
            begin->metric == KNND__METRIC__METRIC_MATCH ? sizeof(int64_t) : real_size(begin->dtype);
        size_t size = piece->shared_coordinates != NULL ? piece->shared_coordinates->size
                                                        : piece->coordinates.len;
        upload->rows += piece->lengths.len > 0 ? piece->lengths.len / sizeof(uint32_t)
                                               : size / (begin->dimensions * value);
    } else if (upload != NULL) {
        upload->is_uploading = false;
    }
}

static void check_index(const Knnd__Index *index, const struct exchange *upload)
{
    const Knnd__UploadBegin *begin = upload->request->upload_begin;
    assert(strcmp(index->name, begin->name) == 0 && index->metric == begin->metric);
    assert(index->dimensions == begin->dimensions && index->n_columns == begin->n_columns);
    assert(index->temporary == begin->temporary && index->ignore_case == begin->ignore_case);
    assert(index->labelled == begin->labelled && index->rows == upload->rows);
    assert(begin->skip_invalid ? index->points <= index->rows : index->points == index->rows);
}

const struct exchange *checker_upload(const struct checker *checker, unsigned nth)
{
    const struct exchange *found = NULL;
    for (const struct exchange *each = checker->latest; each != NULL; each = each->earlier) {
        found = each->is_uploading ? each : found;
        if (each->is_uploading && nth-- == 0)
            break;
    }
    return found;
}

/* ---- Any request ---- */

static enum role role_of(const struct checker *checker)
{
    if (checker->token[0] == '\0')
        return *checker->anonymous;
    if (strcmp(checker->token, QUERY_TOKEN) == 0)
        return MAX(*checker->anonymous, ROLE_QUERY);
    return strcmp(checker->token, ADMIN_TOKEN) == 0 ? ROLE_ADMIN : ROLE_NONE;
}

static Knnd__Reply__BodyCase reply_to(Knnd__Request__BodyCase request, bool more)
{
    assert(!more || request == KNND__REQUEST__BODY_LIST);
    switch (request) {
    case KNND__REQUEST__BODY_HELLO:
        return KNND__REPLY__BODY_WELCOME;
    case KNND__REQUEST__BODY_INFO:
    case KNND__REQUEST__BODY_UPLOAD_COMMIT:
        return KNND__REPLY__BODY_INDEX;
    case KNND__REQUEST__BODY_SHARE:
        return KNND__REPLY__BODY_REGION;
    case KNND__REQUEST__BODY_STATS:
        return KNND__REPLY__BODY_STATISTICS;
    default:
        return more ? KNND__REPLY__BODY_INDEX : KNND__REPLY__BODY_DONE;
    }
}

/* Each name comes once, in order, and no temporary index to a stranger. */
static void check_listed(struct exchange *list, const Knnd__Index *index)
{
    assert(!index->temporary || list->request->owner.len > 0);
    assert(strcmp(index->name, list->last_name) > 0);
    snprintf(list->last_name, sizeof list->last_name, "%s", index->name);
}

static void check_success(struct checker *checker, struct exchange *exchange,
                          const Knnd__Reply *reply)
{
    const Knnd__Request *request = exchange->request;
    assert(!exchange->is_forbidden);
    bool has_owner = request->owner.len > 0;
    assert(!has_owner || request->owner.len == OWNER_BYTES ||
           request->body_case == KNND__REQUEST__BODY_HELLO);
    if (request->body_case == KNND__REQUEST__BODY_QUERY) {
        if (reply->body_case == KNND__REPLY__BODY_NEIGHBOURS && reply->neighbours->shared.len > 0)
            fetch_arrays(checker, request->query->room, reply->neighbours);
        if (!checker->has_overlap)
            check_answer(exchange, reply);
        return;
    }
    if (request->body_case == KNND__REQUEST__BODY_HISTOGRAM) {
        check_tallies(request->histogram, reply);
        return;
    }
    if (request->body_case == KNND__REQUEST__BODY_MATCH) {
        check_matches(exchange, reply);
        return;
    }
    assert(reply->body_case == reply_to(request->body_case, reply->more));

    struct exchange *upload;
    if (request->body_case == KNND__REQUEST__BODY_HELLO) {
        checker->token = request->hello->token;
        assert(role_of(checker) != ROLE_NONE);
        assert(reply->welcome->admin == (role_of(checker) == ROLE_ADMIN));
    } else if (request->body_case == KNND__REQUEST__BODY_UPLOAD_BEGIN) {
        assert(has_owner || !request->upload_begin->temporary);
        exchange->is_uploading = true;
    } else if (request->body_case == KNND__REQUEST__BODY_INFO) {
        assert(reply->index->temporary == has_owner);
    } else if (request->body_case == KNND__REQUEST__BODY_LIST && reply->more) {
        check_listed(exchange, reply->index);
    } else if (request->body_case == KNND__REQUEST__BODY_UPLOAD_COMMIT) {
        assert(exchange->upload != NULL);
        check_index(reply->index, exchange->upload);
    } else if (request->body_case == KNND__REQUEST__BODY_CANCEL &&
               (upload = find(checker, request->cancel->id, true)) != NULL) {
        upload->is_uploading = false;
    }
}

void checker_reply(struct checker *checker, const struct frame *frame)
{
    size_t size = frame->size - FRAME_HEADER;
    assert(*(const unaligned_u32 *)frame->bytes == size && size <= WIRE_MAX_REPLY);
    Knnd__Reply *reply = knnd__reply__unpack(NULL, size, frame->bytes + FRAME_HEADER);
    assert(reply != NULL);
    bool ok = reply->body_case != KNND__REPLY__BODY_ERROR;
    if (!ok) {
        assert(!reply->more && reply->error->code != KNND__CODE__CODE_UNSPECIFIED);
        assert(reply->error->message[0] != '\0' && text_is_plain(reply->error->message));
        assert(strstr(reply->error->message, AVOIDABLE_FAILURE) == NULL);
    }

    struct exchange *exchange = find(checker, reply->id, false);
    assert(exchange != NULL || (reply->id == 0 && !ok));
    if (exchange != NULL) {
        if (ok)
            check_success(checker, exchange, reply);
        if (exchange->request->body_case == KNND__REQUEST__BODY_UPLOAD_PIECE)
            follow_piece(checker, exchange->request->upload_piece, ok);
        exchange->is_open = reply->more;
        checker->open -= !reply->more;
        const Knnd__Span *room = reclaimed_room(checker, exchange);
        if (room != NULL)
            memset(checker->region->memory.bytes + room->offset, RECLAIMED, room->size);
    }
    knnd__reply__free_unpacked(reply, NULL);
}

/* An upload keeps its id until its commit has been answered. */
static bool is_taken(const struct checker *checker, uint64_t id)
{
    for (const struct exchange *each = checker->latest; each != NULL; each = each->earlier) {
        if (((each->is_open || each->is_uploading) && each->request->id == id) ||
            (each->is_open && each->upload != NULL && each->upload->request->id == id))
            return true;
    }
    return false;
}

bool checker_request(struct checker *checker, const uint8_t *message, size_t size)
{
    Knnd__Request *request = knnd__request__unpack(NULL, size, message);
    if (request == NULL || request->id == 0 || is_taken(checker, request->id) ||
        (checker->token == NULL && request->body_case != KNND__REQUEST__BODY_HELLO)) {
        knnd__request__free_unpacked(request, NULL);
        return false;
    }

    struct exchange *exchange = calloc(1, sizeof *exchange);
    assert(exchange != NULL);
    bool is_commit = request->body_case == KNND__REQUEST__BODY_UPLOAD_COMMIT;
    bool is_change =
        is_commit || request->body_case == KNND__REQUEST__BODY_UPLOAD_BEGIN ||
        request->body_case == KNND__REQUEST__BODY_DROP ||
        (request->body_case == KNND__REQUEST__BODY_KEEP_ALIVE && request->owner.len > 0);
    *exchange = (struct exchange){
        .earlier = checker->latest,
        .request = request,
        .is_open = true,
        .had_region = checker->region != NULL,
        .is_forbidden = is_change && role_of(checker) != ROLE_ADMIN,
        .upload = is_commit ? find(checker, request->upload_commit->upload, true) : NULL,
    };
    if (exchange->upload != NULL)
        exchange->upload->is_uploading = false;
    if (request->body_case == KNND__REQUEST__BODY_QUERY)
        follow_spans(checker, request->query);
    checker->latest = exchange;
    checker->open++;
    return true;
}

void checker_clear(struct checker *checker)
{
    for (struct exchange *exchange; (exchange = checker->latest) != NULL;) {
        checker->latest = exchange->earlier;
        const Knnd__Span *room = checker->has_overlap ? NULL : reclaimed_room(checker, exchange);
        for (size_t at = 0; room != NULL && at < room->size; at++)
            assert((uint8_t)checker->region->memory.bytes[room->offset + at] == RECLAIMED);
        knnd__request__free_unpacked(exchange->request, NULL);
        free(exchange);
    }
    region_release(checker->region);
}
