/* Unpacks a peer's message into an arena, within a memory budget.
 *
 * A frame's length alone bounds nothing: protobuf-c can turn a run of tiny
 * fields into 45 times their size. */
#ifndef PROTO_ARENA_H
#define PROTO_ARENA_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* Zeroed is empty. It holds one message at a time, and keeps its memory for the next: faulting in
 * fresh pages costs more than unpacking into them. */
struct arena {
    unsigned char *memory;
    size_t capacity;
    size_t used, budget;
    bool overspent;     /* the last failure was for want of budget */
    bool out_of_memory; /* the last failure was the host's, not the message's */
};

/* Returns the message, which lives until the arena is next used or cleared, or NULL if the bytes
 * are malformed or unpack to far more than their own size. The bytes are not borrowed. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                   const uint8_t *bytes, size_t size);

/* The name of a string field that holds a NUL, at which C would cut it short; or NULL. The message
 * must be in an arena. Submessages are not searched. */
const char *arena_find_nul(const ProtobufCMessage *message);

/* The values that a field has, as an array. */
const void *arena_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                         size_t *count);

/* Frees the memory. The arena stays usable. */
void arena_clear(struct arena *arena);

/* ---- Views: messages whose arrays are not copied, which protobuf-c cannot do ---- */

/* An array in a view may start at any byte. */
typedef uint32_t unaligned_u32 __attribute__((aligned(1), may_alias));
typedef float unaligned_float __attribute__((aligned(1), may_alias));
typedef double unaligned_double __attribute__((aligned(1), may_alias));

/* As arena_unpack(), except that if the message's body is of the kind that `body` describes, its
 * `bytes` fields may point into `bytes`, which are then borrowed for as long as the message. */
void *view_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                  const ProtobufCMessageDescriptor *body, const uint8_t *bytes, size_t size);

#endif
