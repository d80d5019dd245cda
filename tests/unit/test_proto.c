/* The codec that both ends share. */
#include "tests/testing.h"

#include <sys/param.h>

#include "proto/address.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"
#include "proto/text.h"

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
        cmocka_unit_test(addresses),
        cmocka_unit_test(plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
