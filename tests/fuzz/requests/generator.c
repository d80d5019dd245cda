#undef NDEBUG
#include "tests/fuzz/requests/generator.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/random.h"
#include "proto/wire.h"

#define MAX_VALUES 2000
#define MAX_COLUMNS 40
/* The values of a piece that has leaves enough to be cut into chunks. */
#define MAX_LARGE_VALUES (5 * LEAF)

/* What a request borrows. */
static double coordinates[MAX_LARGE_VALUES], reals[MAX(MAX_VALUES, MAX_EDGES + 1)];
static int64_t labels[MAX_LARGE_VALUES];
static uint32_t lengths[MAX_VALUES], places[MAX_VALUES];

/* ---- Values ---- */

char *generator_pick_name(struct dice *dice)
{
    return PICK(dice, char *, "m", "m", "m", "m", "m", "a", "a", "z");
}

/* One of a few owners, so that clients meet; or none. */
static struct owner_id pick_owner(struct dice *dice)
{
    return PICK(dice, struct owner_id, {{1, 0}}, {{1, 1}}, {{0, 1}}, {{0, 0}});
}

static double pick_awkward(struct dice *dice)
{
    return PICK(dice, double, 0, -0.0, -1, NAN, INFINITY, -INFINITY, 5e-324, 1e-46, 90.5, 360, 1e17,
                2e17, 1e39, 1e150, 1.7e308);
}

static double pick_distance(struct dice *dice)
{
    return PICK(dice, double, INFINITY, 0, 1e-4, 0.02, 1, 200);
}

static size_t pick_rows(struct dice *dice, size_t columns)
{
    size_t rows = PICK(dice, size_t, 3, 0, 1, 1, 2, 9, 33, 33, 70, 270);
    return MIN(rows, MAX_VALUES / columns);
}

/* Valid for every metric, but for a run of values now and then. */
static ProtobufCBinaryData write_points(struct dice *dice, Knnd__Dtype wire, size_t count)
{
    enum scalar type = wire == KNND__DTYPE__DTYPE_F32 ? SCALAR_F32 : SCALAR_F64;
    uint64_t state = roll(dice, 4);
    for (size_t i = 0; i < count; i++)
        scalar_set(type, coordinates, i, 160 * random_unit(&state) - 80);
    if (count > 0 && one_in(dice, 8)) {
        size_t at = roll(dice, MIN(count, 256));
        size_t run = PICK(dice, size_t, 1, 1, 5, count);
        double value = pick_awkward(dice);
        for (size_t i = at; i < MIN(at + run, count); i++)
            scalar_set(type, coordinates, i, value);
    }
    return (ProtobufCBinaryData){count * scalar_size(type), (uint8_t *)coordinates};
}

static ProtobufCBinaryData write_reals(struct dice *dice, size_t count, double first, double step)
{
    for (size_t i = 0; i < count; i++)
        reals[i] = first + step * (double)i;
    if (count > 0 && one_in(dice, 16)) {
        size_t at = roll(dice, MIN(count, 256));
        reals[at] = pick_awkward(dice);
    }
    return (ProtobufCBinaryData){count * sizeof *reals, (uint8_t *)reals};
}

/* Returns how many units they add up to. */
static size_t write_lengths(struct dice *dice, size_t rows, ProtobufCBinaryData *field)
{
    size_t units = 0, spread = PICK(dice, size_t, 4, 4, 1, 7, 200);
    uint64_t state = roll(dice, 4);
    for (size_t row = 0; row < rows; units += lengths[row++])
        lengths[row] = (uint32_t)random_below(&state, MIN(spread, MAX_VALUES / 2 - units + 1));
    *field = (ProtobufCBinaryData){rows * sizeof *lengths, (uint8_t *)lengths};
    return units;
}

static ProtobufCBinaryData write_text(struct dice *dice, size_t size)
{
    uint8_t *text = (uint8_t *)coordinates;
    uint64_t state = roll(dice, 4);
    for (size_t i = 0; i < size; i++)
        text[i] = (uint8_t) "aab c"[random_below(&state, 5)];
    if (size > 1 && one_in(dice, 4)) {
        size_t at = roll(dice, MIN(size - 1, 256));
        /* Among them are an accent that combines, and characters that grow in NFC or when folded.
         */
        const char *pair =
            PICK(dice, const char *, "é", "É", "\u0301", "\u0344", "\u0130", "\xff\xa9", "\0\n");
        memcpy(text + at, pair, 2);
    }
    return (ProtobufCBinaryData){size, text};
}

static ProtobufCBinaryData write_items(struct dice *dice, size_t count, uint32_t columns)
{
    struct match_item *items = (void *)coordinates;
    for (size_t i = 0; i < count; i++)
        items[i] = (struct match_item){-(int64_t)i, (int64_t)i % 3, i % columns, 1 + i % 2};
    if (count > 0 && one_in(dice, 4))
        *items = PICK(dice, struct match_item, {INT64_MIN, INT64_MAX, 0, MAX_WEIGHT}, {1, 0, 0, 1},
                      {0, 0, columns, 1}, {0, 0, 0, 0}, {0, 0, 0, MAX_WEIGHT + 1});
    return (ProtobufCBinaryData){count * sizeof *items, (uint8_t *)items};
}

/* ---- Spans ---- */

/* Sets a span that starts a little after `*used`, and moves that on. It may not fit the region. */
static Knnd__Span *write_span(struct dice *dice, Knnd__Span *span, size_t *used, size_t size)
{
    knnd__span__init(span);
    span->offset = *used + roll(dice, 4);
    span->size = size;
    *used = span->offset + size;
    return span;
}

/* Moves the coordinates to the region, if they fit. Returns their span, or NULL. */
static Knnd__Span *share_points(const struct generator *generator, ProtobufCBinaryData *points,
                                size_t *used)
{
    static Knnd__Span span;
    const struct region *region = generator->checker->region;
    write_span(generator->dice, &span, used, points->len);
    if (*used > region->memory.size)
        return NULL;
    memcpy(region->memory.bytes + span.offset, points->data, points->len);
    *points = (ProtobufCBinaryData){0};
    return &span;
}

static void write_spans(const struct generator *generator, Knnd__Query *query)
{
    static Knnd__Span room;
    struct dice *dice = generator->dice;
    size_t used = generator->checker->used;
    Knnd__Span *points = query->source_case == KNND__QUERY__SOURCE_COORDINATES && one_in(dice, 2)
                             ? share_points(generator, &query->coordinates, &used)
                             : NULL;
    if (points != NULL) {
        query->source_case = KNND__QUERY__SOURCE_SHARED_COORDINATES;
        query->shared_coordinates = points;
    }
    query->destination_case = KNND__QUERY__DESTINATION_ROOM;
    query->room = write_span(dice, &room, &used, PICK(dice, size_t, 3000, 3000, 400, 130, 0));
}

/* ---- Bodies ---- */

static void write_begin(struct dice *dice, Knnd__UploadBegin *begin)
{
    static char *columns[MAX_COLUMNS], too_long[257];
    begin->name = generator_pick_name(dice);
    begin->dtype = KNND__DTYPE__DTYPE_F32 + roll(dice, 2);
    begin->metric = roll(dice, METRICS);
    begin->metric += begin->metric == KNND__METRIC__METRIC_MATCH; /* which comes before DOT */
    begin->dimensions = PICK(dice, uint32_t, 1, 1, 2, 3, 3, 13, MAX_COLUMNS);
    begin->dimensions = begin->metric == KNND__METRIC__METRIC_SPHERE ? 2 : begin->dimensions;
    begin->skip_invalid = one_in(dice, 2);
    if (one_in(dice, 4)) {
        begin->metric = KNND__METRIC__METRIC_MATCH;
        begin->dtype = KNND__DTYPE__DTYPE_I64 + roll(dice, CORPUS_CONTENTS);
        begin->dimensions = begin->dtype == KNND__DTYPE__DTYPE_I64 ? begin->dimensions : 1;
        begin->gram =
            begin->dtype == KNND__DTYPE__DTYPE_TEXT ? PICK(dice, uint32_t, 0, 3, MAX_GRAM) : 0;
        begin->skip_invalid = false;
        begin->ignore_case = begin->dtype != KNND__DTYPE__DTYPE_I64 && one_in(dice, 2);
    }
    begin->labelled = one_in(dice, 4);
    if (one_in(dice, 8)) {
        begin->n_box = begin->dimensions;
        begin->box =
            (void *)write_reals(dice, begin->n_box, PICK(dice, double, 50, INFINITY), 1).data;
    }
    if (one_in(dice, 8)) {
        memset(too_long, 'x', sizeof too_long - 1);
        char *name = PICK(dice, char *, "x", "x", "", "\xc3\xa9", "\xc3", "\n", too_long);
        for (begin->columns = columns; begin->n_columns < begin->dimensions;)
            columns[begin->n_columns++] = name;
    }
}

static void write_runs(struct dice *dice, Knnd__UploadPiece *piece, const Knnd__UploadBegin *begin,
                       size_t rows)
{
    size_t units = write_lengths(dice, rows, &piece->lengths);
    if (begin->dtype != KNND__DTYPE__DTYPE_I64) {
        piece->coordinates = write_text(dice, units);
        return;
    }
    uint32_t columns = begin->dimensions + one_in(dice, 16);
    for (uint32_t i = 0; i < units; i++)
        places[i] = i % columns;
    piece->coordinates = write_points(dice, begin->dtype, units);
    piece->columns = (ProtobufCBinaryData){units * sizeof *places, (uint8_t *)places};
}

static void write_piece(struct dice *dice, Knnd__UploadPiece *piece, const Knnd__UploadBegin *begin)
{
    size_t rows = pick_rows(dice, begin->dimensions);
    size_t leaves = one_in(dice, 4) ? PICK(dice, size_t, 2, 2, 2, 1, 4) : 0;
    if (begin->dtype > KNND__DTYPE__DTYPE_I64 ||
        (begin->dtype == KNND__DTYPE__DTYPE_I64 && one_in(dice, 2))) {
        write_runs(dice, piece, begin, rows);
    } else {
        if ((rows + leaves * LEAF) * begin->dimensions <= (size_t)MAX_LARGE_VALUES)
            rows += leaves * LEAF;
        piece->coordinates = write_points(dice, begin->dtype, rows * begin->dimensions);
    }
    if (begin->labelled)
        piece->labels = (ProtobufCBinaryData){rows * sizeof *labels, (uint8_t *)labels};
}

/* Returns how many rows the query has. */
static size_t write_rows(struct dice *dice, Knnd__Query *query, const struct dataset *data)
{
    size_t rows = pick_rows(dice, space_columns(&data->space));
    if (one_in(dice, 3)) {
        query->first_row = roll(dice, MIN(data->tree->rows + 1, 8));
        query->source_case = KNND__QUERY__SOURCE_OWN_ROWS;
        return query->own_rows = (uint32_t)MIN(rows, data->tree->rows - query->first_row);
    }
    query->dtype = KNND__DTYPE__DTYPE_F32 + roll(dice, 2);
    query->dimensions = space_columns(&data->space);
    query->source_case = KNND__QUERY__SOURCE_COORDINATES;
    query->coordinates = write_points(dice, query->dtype, rows * query->dimensions);
    return rows;
}

static void write_query_kind(struct dice *dice, Knnd__Query *query, size_t rows)
{
    query->question_case = PICK(dice, Knnd__Query__QuestionCase, KNND__QUERY__QUESTION_K,
                                KNND__QUERY__QUESTION_K, KNND__QUERY__QUESTION_RADIUS,
                                KNND__QUERY__QUESTION_RADII, KNND__QUERY__QUESTION_EDGES);
    if (query->question_case == KNND__QUERY__QUESTION_EDGES) {
        query->edges = write_reals(dice, PICK(dice, size_t, 2, 3, 9, 9, 40, 40, 40, 40), 0, 0.5);
        if (one_in(dice, 32))
            query->edges = write_reals(dice, MAX_EDGES - 1 + roll(dice, 3), 0, 0.5);
        return;
    }

    bool has_k = query->question_case == KNND__QUERY__QUESTION_K;
    query->detail = roll(dice, KNND__DETAIL__DETAIL_KTH + (has_k || one_in(dice, 16)));
    query->with_keys = one_in(dice, 2) && (query->detail == KNND__DETAIL__DETAIL_FULL ||
                                           query->detail == KNND__DETAIL__DETAIL_KTH);
    query->row_numbers = one_in(dice, 4);
    if (has_k) {
        query->k = PICK(dice, uint32_t, 1, 1, 2, 5, 5, 80, MAX_KNN_K + 1);
        query->max_distance = pick_distance(dice);
        query->reach_case = query->max_distance < INFINITY ? KNND__QUERY__REACH_MAX_DISTANCE : 0;
    } else if (query->question_case == KNND__QUERY__QUESTION_RADIUS) {
        query->radius = pick_distance(dice);
    } else {
        query->radii = write_reals(dice, rows, pick_distance(dice), 0.01);
    }
}

static void write_query(const struct generator *generator, Knnd__Query *query)
{
    struct dice *dice = generator->dice;
    struct error error;
    query->name = generator_pick_name(dice);
    struct index *index =
        catalogue_find(generator->catalogue, generator->owner, query->name, &error);
    if (index == NULL)
        return;
    query->generation = one_in(dice, 4) ? index->data.generation : 0;
    query->skip_invalid = one_in(dice, 3);
    if (index->data.space.metric == METRIC_SPHERE)
        query->unit = roll(dice, KNND__UNIT__UNIT_METRES + 1);
    write_query_kind(dice, query,
                     index->data.tree != NULL ? write_rows(dice, query, &index->data) : 0);
    index_release(index);
    if (generator->checker->region != NULL && !one_in(dice, 4))
        write_spans(generator, query);
}

static void write_match(const struct generator *generator, Knnd__Match *match)
{
    struct dice *dice = generator->dice;
    match->name = generator_pick_name(dice);
    struct index *index =
        catalogue_find(generator->catalogue, generator->owner, match->name, &(struct error){0});
    if (index == NULL)
        return;
    const struct corpus_type type = index->data.kind == &inverted_kind
                                        ? index->data.corpus->shape.type
                                        : (struct corpus_type){.columns = 1};
    match->generation = one_in(dice, 4) ? index->data.generation : 0;
    index_release(index);
    match->k = PICK(dice, uint32_t, 1, 1, 2, 5, 80, MAX_KNN_K + 1);
    match->dtype = KNND__DTYPE__DTYPE_I64 + type.content;
    match->row_numbers = one_in(dice, 4);
    match->candidates = type.content == CORPUS_OF_TEXT && one_in(dice, 2) ? match->k + 1 : 0;
    size_t units = write_lengths(dice, pick_rows(dice, 1), &match->lengths);
    match->queries = type.content == CORPUS_OF_INTEGERS ? write_items(dice, units, type.columns)
                                                        : write_text(dice, units);
}

static void write_histogram(struct dice *dice, Knnd__Histogram *histogram)
{
    static Knnd__Bins bins[3], *all_bins[] = {bins, bins + 1, bins + 2};
    static Knnd__Range ranges[2], *all_ranges[] = {ranges, ranges + 1};
    histogram->name = generator_pick_name(dice);
    histogram->bins = all_bins;
    histogram->n_bins = PICK(dice, size_t, 1, 1, 1, 2, 3, 0);
    histogram->where = all_ranges;
    histogram->n_where = PICK(dice, size_t, 0, 0, 1, 2);
    for (uint32_t i = 0; i < histogram->n_bins; i++) {
        knnd__bins__init(&bins[i]);
        bins[i].column = one_in(dice, 16) ? 0 : i;
        bins[i].edges = write_reals(dice, PICK(dice, size_t, 2, 2, 9, 40, MAX_EDGES, 1), -3, 0.5);
    }
    for (uint32_t i = 0; i < histogram->n_where; i++) {
        knnd__range__init(&ranges[i]);
        ranges[i].column = one_in(dice, 16) ? 0 : i;
        ranges[i].low = one_in(dice, 8) ? pick_awkward(dice) : -1;
        ranges[i].high = pick_distance(dice);
    }
}

union body {
    ProtobufCMessage base;
    Knnd__Hello hello;
    Knnd__Share share;
    Knnd__Cancel cancel;
    Knnd__UploadBegin begin;
    Knnd__UploadPiece piece;
    Knnd__UploadCommit commit;
    Knnd__Info info;
    Knnd__Drop drop;
    Knnd__Query query;
    Knnd__Histogram histogram;
    Knnd__Match match;
};

static void write_body(const struct generator *generator, Knnd__Request__BodyCase which,
                       union body *body)
{
    struct dice *dice = generator->dice;
    const struct exchange *upload = checker_upload(generator->checker, one_in(dice, 8));
    protobuf_c_message_init(
        protobuf_c_message_descriptor_get_field(&knnd__request__descriptor, which)->descriptor,
        body);
    if (which == KNND__REQUEST__BODY_HELLO) {
        body->hello.protocol = WIRE_VERSION;
        body->hello.token =
            one_in(dice, 8) ? PICK(dice, char *, QUERY_TOKEN, "", "b") : ADMIN_TOKEN;
    } else if (which == KNND__REQUEST__BODY_SHARE) {
        static uint8_t name[WIRE_NAME_SIZE];
        name[0] = one_in(dice, 16);
        body->share.name = (ProtobufCBinaryData){sizeof name, name};
        body->share.size = PICK(dice, uint64_t, 64 << 10, 64 << 10, 4096);
        body->share.peer = LOCAL_ID;
    } else if (which == KNND__REQUEST__BODY_CANCEL) {
        body->cancel.id = generator->last_id - PICK(dice, unsigned, 1, 1, 1, 2, 2, 3, 4, 0);
    } else if (which == KNND__REQUEST__BODY_UPLOAD_BEGIN) {
        write_begin(dice, &body->begin);
        body->begin.temporary = owner_is_set(generator->owner) != one_in(dice, 8);
    } else if (which == KNND__REQUEST__BODY_UPLOAD_PIECE && upload != NULL) {
        body->piece.upload = upload->request->id;
        write_piece(dice, &body->piece, upload->request->upload_begin);
    } else if (which == KNND__REQUEST__BODY_UPLOAD_COMMIT && upload != NULL) {
        body->commit.upload = upload->request->id;
    } else if (which == KNND__REQUEST__BODY_INFO) {
        body->info.name = generator_pick_name(dice);
    } else if (which == KNND__REQUEST__BODY_DROP) {
        body->drop.name = generator_pick_name(dice);
    } else if (which == KNND__REQUEST__BODY_QUERY) {
        write_query(generator, &body->query);
    } else if (which == KNND__REQUEST__BODY_HISTOGRAM) {
        write_histogram(dice, &body->histogram);
    } else if (which == KNND__REQUEST__BODY_MATCH) {
        write_match(generator, &body->match);
    }
}

/* ---- Mutating ---- */

static size_t write_varint(uint8_t *to, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        to[size++] = (uint8_t)(value | 0x80);
    to[size] = (uint8_t)value;
    return size + 1;
}

/* What protobuf-c holds as an unknown field is packed last, so it overrides one of its number. */
static void override_field(struct dice *dice, ProtobufCMessage *message)
{
    static uint8_t data[32];
    static ProtobufCMessageUnknownField extra;
    unsigned nth = roll(dice, message->descriptor->n_fields + 1);
    const ProtobufCFieldDescriptor unknown = {.id = 99, .type = PROTOBUF_C_TYPE_UINT32};
    const ProtobufCFieldDescriptor *field =
        nth < message->descriptor->n_fields ? &message->descriptor->fields[nth] : &unknown;
    extra = (ProtobufCMessageUnknownField){.tag = field->id, .data = data};
    message->unknown_fields = &extra;
    message->n_unknown_fields = 1;

    if (field->type == PROTOBUF_C_TYPE_DOUBLE || field->type == PROTOBUF_C_TYPE_FIXED64) {
        extra.wire_type = PROTOBUF_C_WIRE_TYPE_64BIT;
        extra.len = sizeof(double);
        memcpy(data, &(double){pick_awkward(dice)}, extra.len);
    } else if (field->type >= PROTOBUF_C_TYPE_STRING) {
        extra.wire_type = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
        data[0] = (uint8_t)PICK(dice, unsigned, 0, 1, 2, 4, 8, 16);
        for (extra.len = 1; extra.len <= data[0]; extra.len++)
            data[extra.len] = (uint8_t)roll(dice, 256);
    } else {
        uint64_t around = PICK(dice, uint64_t, 2, 2, 6, MAX_DIMENSIONS, MAX_K, UINT32_MAX, -2);
        extra.wire_type = PROTOBUF_C_WIRE_TYPE_VARINT;
        extra.len = write_varint(data, around - 2 + roll(dice, 4));
    }
}

ProtobufCBinaryData generator_write(struct generator *generator, Knnd__Request__BodyCase which)
{
    struct dice *dice = generator->dice;
    union body body;
    Knnd__Request request = KNND__REQUEST__INIT;
    request.id = ++generator->last_id;
    request.timeout_ms = PICK(dice, uint32_t, 0, 0, 0, 0, 1, 100);
    request.body_case = which;
    request.hello = &body.hello; /* or any other of the union */
    if (which == KNND__REQUEST__BODY_KEEP_ALIVE)
        generator->owner = generator->usual = pick_owner(dice);
    else
        generator->owner = one_in(dice, 8) ? pick_owner(dice) : generator->usual;
    if (owner_is_set(generator->owner))
        request.owner =
            (ProtobufCBinaryData){sizeof generator->owner, (uint8_t *)&generator->owner};
    write_body(generator, which, &body);

    unsigned mutation = 63 - roll(dice, 64);
    if (mutation < 8)
        override_field(dice, mutation == 0 ? &request.base : &body.base);
    else if (mutation == 9)
        request.body_case = KNND__REQUEST__BODY__NOT_SET;
    else if (mutation == 10 && which == KNND__REQUEST__BODY_QUERY)
        body.query.question_case = KNND__QUERY__QUESTION__NOT_SET;
    ProtobufCBinaryData message = {.len = knnd__request__get_packed_size(&request)};
    message.data = calloc(message.len, 1);
    assert(message.data != NULL);
    knnd__request__pack(&request, message.data);
    if (mutation == 8) {
        size_t at = roll(dice, MIN(message.len, 256));
        message.data[at] = (uint8_t)roll(dice, 256);
    }
    return message;
}
