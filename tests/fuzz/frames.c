/* Takes each input in two ways: as a message, which must unpack as protobuf-c alone unpacks it; and
 * as choices of how a stream is made and cut, which must give the frames of the uncut stream. */
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/random.h"
#include "proto/arena.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"
#include "proto/wire.h"
#include "tests/fuzz/dice.h"

int LLVMFuzzerInitialize(void);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* ---- Messages ---- */

struct kind {
    const ProtobufCMessageDescriptor *envelope, *body;
    uint8_t field; /* the body's */
};

static const struct kind kinds[] = {
    {&knnd__request__descriptor, &knnd__query__descriptor, KNND__REQUEST__BODY_QUERY},
    {&knnd__reply__descriptor, &knnd__neighbours__descriptor, KNND__REPLY__BODY_NEIGHBOURS},
};

/* Packing reads every field, and tells any two messages apart. */
static void check_same(const ProtobufCMessage *ours, const ProtobufCMessage *theirs)
{
    size_t size = protobuf_c_message_get_packed_size(theirs);
    uint8_t *packed = malloc(size + 1);
    struct frame *frame = frame_pack(ours);
    assert(packed != NULL && frame != NULL);
    protobuf_c_message_pack(theirs, packed);

    uint32_t length;
    memcpy(&length, frame->bytes, sizeof length);
    assert(length == size && frame->size == FRAME_HEADER + size);
    assert(memcmp(frame->bytes + FRAME_HEADER, packed, size) == 0);
    free(frame);
    free(packed);
}

static void try_message(const struct kind *kind, const uint8_t *bytes, size_t size)
{
    static struct arena arena;
    ProtobufCMessage *theirs = protobuf_c_message_unpack(kind->envelope, NULL, size, bytes);
    const Knnd__Request *ours = view_unpack(&arena, kind->envelope, kind->body, bytes, size);
    assert(arena.used <= arena.budget && arena.budget <= arena.capacity);
    assert(arena.overspent ? ours == NULL : (ours == NULL) == (theirs == NULL));
    if (ours != NULL)
        check_same((const void *)ours, theirs);
    if (ours != NULL && kind == kinds && ours->body_case != KNND__REQUEST__BODY__NOT_SET &&
        arena_find_nul((const void *)ours->hello) != NULL)
        assert(memchr(bytes, '\0', size) != NULL);
    protobuf_c_message_free_unpacked(theirs, NULL);
}

/* Few mutations of a whole message would keep the length before its body right. */
static void try_body(const struct kind *kind, const uint8_t *bytes, size_t size)
{
    size = MIN(size, 127);
    uint8_t *message = malloc(2 + size);
    assert(message != NULL);
    message[0] = (uint8_t)(kind->field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    message[1] = (uint8_t)size;
    memcpy(message + 2, bytes, size);
    try_message(kind, message, 2 + size);
    free(message);
}

/* ---- Streams ---- */

#define MOST_FRAMES 12
#define LONGEST ((uint32_t)40 << 10)

struct stream {
    struct dice dice;
    uint8_t bytes[MOST_FRAMES * (FRAME_HEADER + LONGEST)];
    size_t size, fed, taken;
    struct frame_reader reader, spare;
};

/* Near the limits in use, and the reader's own step of 16 KiB. */
static uint32_t pick_length(struct dice *dice)
{
    uint32_t around = PICK(dice, uint32_t, 8, 8, 200, WIRE_MAX_HELLO, 16 << 10, LONGEST - 8);
    return around - 8 + roll(dice, 17);
}

/* What frames hold, so that a byte out of place shows. */
static uint8_t noise[LONGEST + MOST_FRAMES];

int LLVMFuzzerInitialize(void)
{
    uint64_t state = 0;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)random_next(&state);
    return 0;
}

static void make_stream(struct stream *stream)
{
    struct dice *dice = &stream->dice;
    for (unsigned frames = roll(dice, MOST_FRAMES + 1); frames > 0; frames--) {
        uint32_t length = pick_length(dice);
        uint32_t claimed = one_in(dice, 32) ? UINT32_MAX - roll(dice, 8) : length;
        memcpy(stream->bytes + stream->size, &claimed, FRAME_HEADER);
        memcpy(stream->bytes + stream->size + FRAME_HEADER, noise + frames, length);
        stream->size += FRAME_HEADER + length;
    }
}

/* The reference: what the bytes that were fed and not yet taken start with. */
static enum frame_state expect(const struct stream *stream, size_t *length)
{
    const uint8_t *at = stream->bytes + stream->taken;
    size_t held = stream->fed - stream->taken;
    if (held < FRAME_HEADER)
        return FRAME_PARTIAL;
    *length = at[0] | at[1] << 8 | at[2] << 16 | (size_t)at[3] << 24;
    if (*length > stream->reader.limit)
        return FRAME_OVERSIZED;
    return held - FRAME_HEADER < *length ? FRAME_PARTIAL : FRAME_READY;
}

static enum frame_state take(struct stream *stream)
{
    const uint8_t *message;
    size_t size, length = 0;
    enum frame_state state = frame_reader_next(&stream->reader, &message, &size);
    assert(state == expect(stream, &length));
    assert(state == FRAME_PARTIAL || size == length);
    if (state == FRAME_READY) {
        assert(memcmp(message, stream->bytes + stream->taken + FRAME_HEADER, size) == 0);
        stream->taken += FRAME_HEADER + size;
    }
    assert(frame_reader_pending(&stream->reader) == (stream->taken < stream->fed));
    return state;
}

static void feed(struct stream *stream)
{
    struct frame_reader *reader = &stream->reader;
    size_t before = reader->capacity, need = frame_reader_need(reader), room;
    uint8_t *space = frame_reader_space(reader, &room);
    assert(space != NULL && room > 0 && space + room <= reader->buffer + reader->capacity);
    assert(reader->capacity == MAX(before, need) && need <= (size_t)reader->limit + FRAME_HEADER);

    size_t size = PICK(&stream->dice, size_t, SIZE_MAX, 0, 1, 2, 3, 5, 190, 4090, 16380);
    size = MIN(size, MIN(room, stream->size - stream->fed));
    memcpy(space, stream->bytes + stream->fed, size);
    frame_reader_commit(reader, size);
    stream->fed += size;
}

/* As a loop lends one buffer to its connections in turn. */
static void trade_buffers(struct stream *stream)
{
    size_t larger = MAX(stream->reader.capacity, stream->spare.capacity);
    uint32_t limit = stream->reader.limit;
    frame_reader_pass(&stream->reader, &stream->spare);
    assert(stream->reader.buffer == NULL && stream->spare.capacity == larger);
    if (one_in(&stream->dice, 2))
        frame_reader_pass(&stream->spare, &stream->reader);
    assert(stream->reader.limit == limit);
}

static void try_stream(struct dice dice)
{
    static struct stream stream;
    stream.dice = dice;
    stream.size = stream.fed = stream.taken = 0;
    stream.reader.limit = LONGEST;
    make_stream(&stream);
    for (enum frame_state state; (state = take(&stream)) != FRAME_OVERSIZED;) {
        if (state == FRAME_PARTIAL && stream.fed == stream.size)
            break;
        if (state == FRAME_PARTIAL)
            feed(&stream);
        if (one_in(&stream.dice, 16))
            stream.reader.limit = pick_length(&stream.dice);
        if (stream.taken == stream.fed && one_in(&stream.dice, 4))
            trade_buffers(&stream);
    }
    frame_reader_clear(&stream.reader);
    frame_reader_clear(&stream.spare);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        try_message(&kinds[i], bytes, size);
        try_body(&kinds[i], bytes, size);
    }
    try_stream((struct dice){bytes, size});
    return 0;
}
