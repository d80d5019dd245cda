/* The codec that both ends share. */
#include "tests/testing.h"

#include <sys/param.h>

#include "proto/address.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"
#include "proto/text.h"
#include "proto/view.h"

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

/* Returns the view, having checked it against protobuf-c's reading of the same bytes. */
static const void *view_checked(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                                const ProtobufCMessageDescriptor *body, const uint8_t *bytes,
                                size_t size)
{
    struct arena other = {0};
    const ProtobufCMessage *view = view_unpack(arena, descriptor, body, bytes, size);
    const ProtobufCMessage *copy = arena_unpack(&other, descriptor, bytes, size);
    require((view == NULL) == (copy == NULL));
    if (view != NULL) {
        struct frame *viewed = frame_pack(view), *copied = frame_pack(copy);
        require(viewed != NULL && copied != NULL && viewed->size == copied->size);
        assert_memory_equal(viewed->bytes, copied->bytes, viewed->size);
        free(viewed);
        free(copied);
    }
    arena_clear(&other);
    return view;
}

/* Tries every truncation and every change of one byte. `array` is where the body has its array. */
static void check_views(const ProtobufCMessage *message, const ProtobufCMessageDescriptor *body,
                        size_t array)
{
    uint8_t bytes[128];
    size_t size = protobuf_c_message_pack(message, bytes);
    struct arena arena = {0};
    for (size_t at = 0; at < size; at++) {
        view_checked(&arena, message->descriptor, body, bytes, at);
        for (int change = 0; change < 256; change++) {
            bytes[at]++;
            view_checked(&arena, message->descriptor, body, bytes, size);
        }
    }

    const char *view = view_checked(&arena, message->descriptor, body, bytes, size);
    require(view != NULL);
    size_t offset = protobuf_c_message_descriptor_get_field(message->descriptor, 3)->offset;
    const char *inner = *(const char *const *)(view + offset); /* every body shares that place */
    const ProtobufCBinaryData *borrowed = (const void *)(inner + array);
    assert_in_range((uintptr_t)borrowed->data, (uintptr_t)bytes, (uintptr_t)(bytes + size));
    arena_clear(&arena);
}

static void a_view_agrees_with_protobuf_c(void **state)
{
    (void)state;
    /* Bytes that are fields too, for when a damaged length lets them out. */
    uint8_t values[] = {3 << 3, 9, 6 << 3, 2, 11 << 3 | 2, 0};
    Knnd__Query query = KNND__QUERY__INIT;
    query.name = "scan";
    query.generation = query.first_row = UINT64_C(1) << 62;
    query.k = query.dimensions = 300;
    query.reach_case = KNND__QUERY__REACH_MAX_DISTANCE;
    query.max_distance = 0.5;
    query.source_case = KNND__QUERY__SOURCE_COORDINATES;
    query.coordinates = (ProtobufCBinaryData){sizeof values, values};
    query.type = KNND__TYPE__TYPE_F64;
    query.with_keys = true;
    Knnd__Request request = KNND__REQUEST__INIT;
    request.id = request.timeout_ms = 70000;
    request.body_case = KNND__REQUEST__BODY_QUERY;
    request.query = &query;
    check_views(&request.base, &knnd__query__descriptor, offsetof(Knnd__Query, coordinates));

    Knnd__Neighbours piece = KNND__NEIGHBOURS__INIT;
    piece.generation = piece.first_row = 5;
    piece.type = KNND__TYPE__TYPE_F32;
    piece.counts = piece.ids = piece.distances = piece.keys = query.coordinates;
    Knnd__Reply reply = KNND__REPLY__INIT;
    reply.id = reply.more = 1;
    reply.body_case = KNND__REPLY__BODY_NEIGHBOURS;
    reply.neighbours = &piece;
    check_views(&reply.base, &knnd__neighbours__descriptor, offsetof(Knnd__Neighbours, ids));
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
        cmocka_unit_test(addresses),
        cmocka_unit_test(plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
