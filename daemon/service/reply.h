/* Replies as frames, and the wire's names for our types. A frame is NULL if memory is short. */
#ifndef DAEMON_SERVICE_REPLY_H
#define DAEMON_SERVICE_REPLY_H

#include <string.h>

#include "daemon/service/catalogue.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"

/* `body` is a message of the kind that `which` names. */
Knnd__Reply reply_envelope(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body);
struct frame *reply_pack(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body);

struct frame *reply_done(uint64_t id);
struct frame *reply_error(uint64_t id, const struct error *error);
struct frame *reply_index(uint64_t id, bool more, const struct index *index);

static inline ProtobufCBinaryData array_of(const void *values, size_t count, size_t size)
{
    return (ProtobufCBinaryData){count * size, (uint8_t *)values};
}

Knnd__Dtype type_to_wire(enum scalar type);
bool type_from_wire(Knnd__Dtype wire, enum scalar *type, struct error *error);
Knnd__Dtype content_to_wire(enum content content);
bool content_from_wire(Knnd__Dtype wire, enum content *content, struct error *error);

/* Counts the rows of a `coordinates` field. */
bool rows_from_wire(const ProtobufCBinaryData *coordinates, size_t row_size, size_t *rows,
                    struct error *error);

/* Counts the rows of a `lengths` field, which must add up to the data's units of so many bytes. */
bool lengths_from_wire(const ProtobufCBinaryData *lengths, const ProtobufCBinaryData *data,
                       size_t unit, size_t *rows, struct error *error);

static inline uint32_t length_at(const ProtobufCBinaryData *lengths, size_t row)
{
    uint32_t length;
    memcpy(&length, lengths->data + row * sizeof length, sizeof length);
    return length;
}

#endif
