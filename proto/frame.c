#include "proto/frame.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/list.h"

/* Room beyond the frame being read, so that small frames arrive many to a read. */
#define READ_AHEAD ((size_t)16 << 10)

struct packer {
    ProtobufCBuffer buffer;
    struct frame *frame;
    const struct frame_filler *filler;
};

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    const struct packer *packer = CONTAINER_OF(buffer, struct packer, buffer);
    uint8_t *to = packer->frame->bytes + packer->frame->size;
    packer->frame->size += size;
    if (size == 0)
        return;
    if (bytes == (const uint8_t *)packer->filler)
        packer->filler->fill(packer->filler->source, to);
    else
        memcpy(to, bytes, size);
}

/* This packs through a buffer, as protobuf_c_message_pack() moves each submessage after writing
 * it. */
void frame_pack_into(struct frame *frame, const ProtobufCMessage *message,
                     const struct frame_filler *filler)
{
    struct packer packer = {{append}, frame, filler};
    frame->next = NULL;
    frame->size = FRAME_HEADER;
    uint32_t length = (uint32_t)protobuf_c_message_pack_to_buffer(message, &packer.buffer);
    memcpy(frame->bytes, &length, FRAME_HEADER);
}

struct frame *frame_pack(const ProtobufCMessage *message)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    struct frame *frame = malloc(sizeof *frame + FRAME_HEADER + length);
    if (frame != NULL)
        frame_pack_into(frame, message, NULL);
    return frame;
}

/* The length of the message being read, or 0 while its header is incomplete. */
static size_t claimed_length(const struct frame_reader *reader)
{
    uint32_t length = 0;
    if (reader->end - reader->start >= FRAME_HEADER)
        memcpy(&length, reader->buffer + reader->start, FRAME_HEADER);
    return length;
}

size_t frame_reader_need(const struct frame_reader *reader)
{
    return MIN(claimed_length(reader) + READ_AHEAD, (size_t)reader->limit + FRAME_HEADER);
}

uint8_t *frame_reader_space(struct frame_reader *reader, size_t *size)
{
    size_t wanted = frame_reader_need(reader);
    if (reader->start > 0) {
        reader->end -= reader->start;
        memmove(reader->buffer, reader->buffer + reader->start, reader->end);
        reader->start = 0;
    }
    if (wanted > reader->capacity) {
        uint8_t *buffer = realloc(reader->buffer, wanted);
        if (buffer == NULL)
            return NULL;
        reader->buffer = buffer;
        reader->capacity = wanted;
    }
    /* Reading no further keeps the move above short, however large the buffer has grown. */
    *size = wanted - reader->end;
    return reader->buffer + reader->end;
}

enum frame_state frame_reader_next(struct frame_reader *reader, const uint8_t **message,
                                   size_t *size)
{
    *size = claimed_length(reader);
    if (*size > reader->limit)
        return FRAME_OVERSIZED;
    if (reader->end - reader->start < FRAME_HEADER + *size)
        return FRAME_PARTIAL;
    *message = reader->buffer + reader->start + FRAME_HEADER;
    reader->start += FRAME_HEADER + *size;
    return FRAME_READY;
}

void frame_reader_pass(struct frame_reader *from, struct frame_reader *to)
{
    if (from->capacity > to->capacity) {
        free(to->buffer);
        *to = (struct frame_reader){to->limit, from->buffer, from->capacity, 0, 0};
        from->buffer = NULL;
    }
    frame_reader_clear(from);
}

void frame_reader_clear(struct frame_reader *reader)
{
    free(reader->buffer);
    *reader = (struct frame_reader){.limit = reader->limit};
}
