/* Unpacks a peer's message within a memory budget.
 *
 * A frame's length alone bounds nothing: protobuf-c can turn a run of tiny
 * fields into 45 times their size. */
#ifndef PROTO_ARENA_H
#define PROTO_ARENA_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* Zeroed is empty. It holds one message at a time. */
struct arena {
    struct arena_block *blocks;
    size_t budget;
    bool out_of_memory; /* the last failure was the host's, not the message's */
};

/* Returns the message, which lives until the arena is next used or cleared, or NULL if the bytes
 * are malformed or unpack to far more than their own size. The bytes are not borrowed. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                   const uint8_t *bytes, size_t size);

/* Whether a string field of an unpacked message is free of NULs, at which C would cut it short. */
bool arena_string_is_whole(const char *field);

void arena_clear(struct arena *arena);

#endif
