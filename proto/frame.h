/* Frames: a 4-byte little-endian length, then one protobuf message. It does no I/O. */
#ifndef PROTO_FRAME_H
#define PROTO_FRAME_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#define FRAME_HEADER 4

/* ---- Writing ---- */

struct frame {
    struct frame *next; /* for whoever queues it */
    size_t size;        /* of `bytes`, header included */
    uint8_t bytes[];
};

/* Returns a frame to free(), or NULL if memory is short. */
struct frame *frame_pack(const ProtobufCMessage *message);

/* Writes an array straight into the frame. It stands in a `bytes` field as that field's `data`. */
struct frame_filler {
    void (*fill)(const void *source, void *to);
    const void *source;
};

/* Packs into a frame that has room. The filler is the one that the message holds, or NULL. */
void frame_pack_into(struct frame *frame, const ProtobufCMessage *message,
                     const struct frame_filler *filler);

/* ---- Reading ---- */

/* Reassembles frames from fragments of any size. Zero it, then set the limit. */
struct frame_reader {
    uint32_t limit; /* on a message's length */
    uint8_t *buffer;
    size_t capacity;
    size_t start, end; /* of the bytes not yet taken */
};

enum frame_state {
    FRAME_READY,
    FRAME_PARTIAL,   /* read more */
    FRAME_OVERSIZED, /* final: the stream cannot be followed past it */
};

/* The capacity that frame_reader_space() would ensure. */
size_t frame_reader_need(const struct frame_reader *reader);

/* Returns where the next bytes should be read to, and sets `size` to at least 1; or NULL if
 * memory is short. Call it only once frame_reader_next() has no frame left to give. */
uint8_t *frame_reader_space(struct frame_reader *reader, size_t *size);

/* Accepts `size` bytes written to that space. */
static inline void frame_reader_commit(struct frame_reader *reader, size_t size)
{
    reader->end += size;
}

/* Takes the next message, which is borrowed until the reader is next used. With FRAME_OVERSIZED,
 * `size` is the length that the frame claims. */
enum frame_state frame_reader_next(struct frame_reader *reader, const uint8_t **message,
                                   size_t *size);

/* Whether bytes remain untaken: at the end of a stream, a truncated frame. */
static inline bool frame_reader_pending(const struct frame_reader *reader)
{
    return reader->end > reader->start;
}

/* Leaves `to` with the larger of the two buffers, and `from` with none. Neither may have bytes
 * pending. */
void frame_reader_pass(struct frame_reader *from, struct frame_reader *to);

/* Frees the buffer and forgets its bytes. The reader stays usable. */
void frame_reader_clear(struct frame_reader *reader);

#endif
