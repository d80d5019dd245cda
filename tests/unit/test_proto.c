/* The codec that both ends share. */
#include "tests/testing.h"

#include <sys/param.h>

#include "base/random.h"
#include "base/text.h"
#include "proto/address.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"

static struct frame *piece_of(size_t size)
{
    Knnd__UploadPiece piece = KNND__UPLOAD_PIECE__INIT;
    piece.upload = size;
    piece.coordinates = (ProtobufCBinaryData){size, malloc(size + 1)};
    require(piece.coordinates.data != NULL);
    for (size_t i = 0; i < size; i++)
        piece.coordinates.data[i] = (uint8_t)(i * 7);
    struct frame *frame = frame_pack(&piece.base);
    free(piece.coordinates.data);
    require(frame != NULL);
    return frame;
}

static size_t feed(struct frame_reader *reader, const void *bytes, size_t size)
{
    size_t room;
    uint8_t *space = frame_reader_space(reader, &room);
    require(space != NULL && room > 0);
    size = MIN(size, room);
    memcpy(space, bytes, size);
    frame_reader_commit(reader, size);
    return size;
}

static void frames_survive_any_fragments(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 70000, 3, 0, 1 << 20, 65532, 5};
    static const size_t fragments[] = {1, 3, 4099, SIZE_MAX};
    static uint8_t stream[2 << 20];
    size_t starts[COUNT(sizes) + 1] = {0};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct frame *frame = piece_of(sizes[i]);
        memcpy(stream + starts[i], frame->bytes, frame->size);
        starts[i + 1] = starts[i] + frame->size;
        free(frame);
    }

    for (size_t f = 0; f < COUNT(fragments); f++) {
        struct frame_reader reader = {.limit = sizeof stream};
        size_t taken = 0, end = starts[COUNT(sizes)], size;
        const uint8_t *message;
        for (size_t at = 0; at < end;) {
            at += feed(&reader, stream + at, MIN(fragments[f], end - at));
            for (; frame_reader_next(&reader, &message, &size) == FRAME_READY; taken++) {
                require(taken < COUNT(sizes));
                assert_int_equal(size, starts[taken + 1] - starts[taken] - FRAME_HEADER);
                assert_memory_equal(message, stream + starts[taken] + FRAME_HEADER, size);
            }
        }
        assert_int_equal(taken, COUNT(sizes));
        assert_false(frame_reader_pending(&reader));
        frame_reader_clear(&reader);
    }
}

static void the_limit_is_inclusive(void **state)
{
    (void)state;
    for (uint32_t length = 1000; length <= 1001; length++) {
        struct frame_reader reader = {.limit = 1000};
        const uint8_t *message;
        size_t size;
        feed(&reader, &length, sizeof length);
        assert_int_equal(frame_reader_next(&reader, &message, &size),
                         length == 1000 ? FRAME_PARTIAL : FRAME_OVERSIZED);
        assert_true(frame_reader_pending(&reader));
        frame_reader_clear(&reader);
    }
}

static void a_message_cannot_swell(void **state)
{
    (void)state;
    static uint8_t bytes[200000];
    for (size_t at = 0; at < sizeof bytes; at += 2)
        bytes[at] = 5 << 3 | 2; /* one more empty column */
    struct arena arena = {0};
    assert_null(arena_unpack(&arena, &knnd__upload_begin__descriptor, bytes, sizeof bytes));
    assert_true(arena.overspent);

    const Knnd__UploadBegin *begin =
        arena_unpack(&arena, &knnd__upload_begin__descriptor, bytes, 2048);
    require(begin != NULL);
    assert_int_equal(begin->n_columns, 1024);
    assert_null(arena_find_nul(&begin->base));
    arena_clear(&arena);
}

/* A Request or a Reply, and the body that is viewed in it. */
struct envelope {
    const ProtobufCMessageDescriptor *descriptor, *body;
    unsigned field; /* that holds the body */
};

static const struct envelope of_query = {&knnd__request__descriptor, &knnd__query__descriptor,
                                         KNND__REQUEST__BODY_QUERY};
static const struct envelope of_neighbours = {
    &knnd__reply__descriptor, &knnd__neighbours__descriptor, KNND__REPLY__BODY_NEIGHBOURS};

/* NULL if it has another, or none. */
static const ProtobufCMessage *body_of(const struct envelope *envelope, const void *message)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(envelope->descriptor, envelope->field);
    const uint32_t *chosen = (const void *)((const char *)message + field->quantifier_offset);
    const ProtobufCMessage *const *body = (const void *)((const char *)message + field->offset);
    return *chosen == field->id ? *body : NULL;
}

static void assert_alike(const struct envelope *envelope, const ProtobufCMessage *view,
                         const ProtobufCMessage *copy)
{
    struct frame *viewed = frame_pack(view), *copied = frame_pack(copy);
    require(viewed != NULL && copied != NULL && viewed->size == copied->size);
    assert_memory_equal(viewed->bytes, copied->bytes, viewed->size);
    free(viewed);
    free(copied);
    if (body_of(envelope, view) != NULL)
        assert_ptr_equal(arena_find_nul(body_of(envelope, view)),
                         arena_find_nul(body_of(envelope, copy)));
}

/* Checks a view against protobuf-c's reading of the same bytes. Returns whether it was read in
 * place, which takes a far smaller budget than protobuf-c is given. */
static bool check_view(const struct envelope *envelope, const uint8_t *bytes, size_t size)
{
    static struct arena ours, theirs;      /* reused, as a loop's is */
    uint8_t *exact = malloc(MAX(size, 1)); /* so that a sanitizer sees any read beyond it */
    require(exact != NULL);
    memcpy(exact, bytes, size);
    const void *view = view_unpack(&ours, envelope->descriptor, envelope->body, exact, size);
    const void *copy = arena_unpack(&theirs, envelope->descriptor, exact, size);
    require((view == NULL) == (copy == NULL));
    if (view != NULL)
        assert_alike(envelope, view, copy);
    free(exact);
    return ours.budget < theirs.budget;
}

/* Tries every truncation and every change of one byte. */
static void check_views(const struct envelope *envelope, const ProtobufCMessage *message)
{
    uint8_t bytes[128];
    size_t size = protobuf_c_message_pack(message, bytes);
    assert_true(check_view(envelope, bytes, size));
    for (size_t at = 0; at < size; at++) {
        check_view(envelope, bytes, at);
        for (int change = 0; change < 256; change++) {
            bytes[at]++;
            check_view(envelope, bytes, size);
        }
    }
}

static void a_view_agrees_with_protobuf_c(void **state)
{
    (void)state;
    /* Bytes that are fields too, for when a damaged length lets them out. */
    uint8_t values[] = {3 << 3, 9, 6 << 3, 2, 11 << 3 | 2, 0};
    Knnd__Query query = KNND__QUERY__INIT;
    query.name = "scan";
    query.generation = query.first_row = UINT64_C(1) << 62;
    query.question_case = KNND__QUERY__QUESTION_K;
    query.k = query.dimensions = 300;
    query.reach_case = KNND__QUERY__REACH_MAX_DISTANCE;
    query.max_distance = 0.5;
    query.source_case = KNND__QUERY__SOURCE_COORDINATES;
    query.coordinates = (ProtobufCBinaryData){sizeof values, values};
    query.dtype = KNND__DTYPE__DTYPE_F64;
    query.with_keys = true;
    Knnd__Request request = KNND__REQUEST__INIT;
    request.id = request.timeout_ms = 70000;
    request.body_case = KNND__REQUEST__BODY_QUERY;
    request.query = &query;
    check_views(&of_query, &request.base);

    Knnd__Neighbours piece = KNND__NEIGHBOURS__INIT;
    piece.generation = piece.first_row = 5;
    piece.dtype = KNND__DTYPE__DTYPE_F32;
    piece.counts = piece.ids = piece.distances = piece.keys = query.coordinates;
    Knnd__Reply reply = KNND__REPLY__INIT;
    reply.id = reply.more = 1;
    reply.body_case = KNND__REPLY__BODY_NEIGHBOURS;
    reply.neighbours = &piece;
    check_views(&of_neighbours, &reply.base);
}

struct random_message {
    uint8_t bytes[4096];
    size_t size;
};

static bool rarely(uint64_t *random)
{
    return random_below(random, 32) == 0;
}

static void put_varint(struct random_message *to, uint64_t value, uint64_t *random)
{
    size_t padding = rarely(random) ? random_below(random, 10) : 0;
    for (; value >= 0x80 || padding-- > 0; value >>= 7)
        to->bytes[to->size++] = (uint8_t)(value | 0x80);
    to->bytes[to->size++] = (uint8_t)value;
}

static void put_noise(struct random_message *to, size_t size, uint64_t *random)
{
    while (size-- > 0)
        to->bytes[to->size++] = rarely(random) ? 0 : (uint8_t)random_next(random);
}

static unsigned wire_type_of(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default:
        return PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}

/* Fields in any order and number; now and then one that is unknown, mistyped or over-long. */
static void put_message(struct random_message *to, const struct envelope *envelope,
                        const ProtobufCMessageDescriptor *descriptor, uint64_t *random)
{
    bool outer = descriptor == envelope->descriptor;
    for (size_t count = random_below(random, outer ? 4 : 9); count > 0; count--) {
        const ProtobufCFieldDescriptor *field =
            &descriptor->fields[random_below(random, descriptor->n_fields)];
        if (field->type == PROTOBUF_C_TYPE_MESSAGE && !rarely(random))
            field = protobuf_c_message_descriptor_get_field(descriptor, envelope->field);
        uint64_t id = field->id + (rarely(random) ? UINT64_C(1) << random_below(random, 34) : 0);
        uint64_t wire_type = rarely(random) ? random_below(random, 8) : wire_type_of(field);
        put_varint(to, id << 3 | wire_type, random);

        if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) {
            uint64_t bits = random_next(random);
            put_varint(to, bits << bits % 64 >> random_below(random, 64), random);
        } else if (wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
            put_noise(to, wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4, random);
        } else {
            struct random_message inner = {.size = 0};
            if (field->descriptor == envelope->body)
                put_message(&inner, envelope, envelope->body, random);
            else
                put_noise(&inner, random_below(random, 20), random);
            put_varint(to, inner.size + rarely(random), random);
            memcpy(to->bytes + to->size, inner.bytes, inner.size);
            to->size += inner.size;
        }
    }
}

static void a_view_agrees_on_any_encoding(void **state)
{
    (void)state;
    enum {
        ROUNDS = 100000
    };
    uint64_t random = 1;
    size_t in_place = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const struct envelope *envelope = round % 2 ? &of_query : &of_neighbours;
        struct random_message written = {.size = 0};
        put_message(&written, envelope, envelope->descriptor, &random);
        in_place += check_view(envelope, written.bytes, written.size);
    }
    assert_in_range(in_place, ROUNDS / 4, ROUNDS * 3 / 4);
}

static void addresses(void **state)
{
    (void)state;
    struct address address;
    assert_null(address_parse(&address, "[::1]:7411"));
    assert_string_equal(address.host, "::1");
    assert_string_equal(address.port, "7411");
    assert_null(address_parse(&address, "unix:a:b"));
    assert_true(address.is_unix);
    assert_string_equal(address.local.sun_path, "a:b");

    char too_long[sizeof address.local.sun_path + sizeof "unix:"] = "unix:";
    memset(too_long + strlen("unix:"), 'a', sizeof address.local.sun_path);
    const char *bad[] = {"",        "host",     "host:",     ":1",    "host:65536", "host:-1",
                         "host:1x", "::1:7411", "[::1:7411", "unix:", too_long};
    for (size_t i = 0; i < COUNT(bad); i++) {
        if (address_parse(&address, bad[i]) == NULL)
            fail_msg("accepted '%s'", bad[i]);
    }
}

static void plain_text(void **state)
{
    (void)state;
    assert_true(text_is_plain("d\u00e9c \u8d64\u7def \U0001F30D"));
    const char *bad[] = {"a\n",     "\x1b[2J",  "\x7f",         "\xc2\x9b",
                         "\xe9",    "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                         "\xe8\xb5"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(text_is_plain(bad[i]));
    char mixed[] = "\xc3\xa9\xe9\n!";
    text_make_plain(mixed);
    assert_string_equal(mixed, "\xc3\xa9?"
                               "?!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_survive_any_fragments),
        cmocka_unit_test(the_limit_is_inclusive),
        cmocka_unit_test(a_message_cannot_swell),
        cmocka_unit_test(a_view_agrees_with_protobuf_c),
        cmocka_unit_test(a_view_agrees_on_any_encoding),
        cmocka_unit_test(addresses),
        cmocka_unit_test(plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
