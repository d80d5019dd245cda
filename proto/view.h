/* Unpacks a message without copying its arrays, which protobuf-c cannot do. */
#ifndef PROTO_VIEW_H
#define PROTO_VIEW_H

#include "proto/arena.h"

/* An array in a view may start at any byte. */
typedef uint32_t loose_u32 __attribute__((aligned(1), may_alias));
typedef float loose_float __attribute__((aligned(1), may_alias));
typedef double loose_double __attribute__((aligned(1), may_alias));

/* As arena_unpack(), except that if the message's body is of the kind that `body` describes, its
 * `bytes` fields may point into `bytes`, which are then borrowed for as long as the message. */
void *view_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                  const ProtobufCMessageDescriptor *body, const uint8_t *bytes, size_t size);

#endif
