/* The fields of messages: from the wire's form to ours, checked, and back. */
#ifndef DAEMON_SERVER_PROTOBUF_FIELDS_H
#define DAEMON_SERVER_PROTOBUF_FIELDS_H

#include <string.h>

#include "daemon/index/dataset.h"
#include "daemon/core/spec.h"
#include "proto/knnd.pb-c.h"

/* Of a message in an arena, and those inside it. Ignoring an option that a newer client set, or the
 * rest of a string after a NUL, could give it a wrong answer. */
bool fields_are_understood(const ProtobufCMessage *message, struct error *error);

static inline ProtobufCBinaryData array_of(const void *values, size_t count, size_t size)
{
    return (ProtobufCBinaryData){count * size, (uint8_t *)values};
}

/* Sets NO_OWNER if the field is empty. */
bool owner_from_wire(const ProtobufCBinaryData *wire, struct owner_id *owner, struct error *error);

Knnd__Metric metric_to_wire(enum metric metric);
bool metric_from_wire(Knnd__Metric wire, enum metric *metric, struct error *error);
Knnd__Dtype type_to_wire(enum scalar type);
bool type_from_wire(Knnd__Dtype wire, enum scalar *type, struct error *error);
Knnd__Dtype content_to_wire(enum corpus_content content);
bool content_from_wire(Knnd__Dtype wire, enum corpus_content *content, struct error *error);

/* Counts the rows of a `coordinates` field. */
bool rows_from_wire(const ProtobufCBinaryData *coordinates, size_t row_size, size_t *rows,
                    struct error *error);

/* Counts the rows of a `lengths` field, which must add up to the data's units of so many bytes. */
bool lengths_from_wire(const ProtobufCBinaryData *lengths, const ProtobufCBinaryData *data,
                       size_t unit, size_t *rows, struct error *error);

/* An empty field has no address. */
static inline const char *bytes_at(const ProtobufCBinaryData *field, size_t offset)
{
    return field->len > 0 ? (const char *)field->data + offset : "";
}

static inline uint32_t length_at(const ProtobufCBinaryData *lengths, size_t row)
{
    uint32_t length;
    memcpy(&length, lengths->data + row * sizeof length, sizeof length);
    return length;
}

/* Checks that a field holds two or more float64, which ascend. */
bool edges_check(const ProtobufCBinaryData *edges, struct error *error);

static inline size_t edges_count(const ProtobufCBinaryData *edges)
{
    return edges->len / sizeof(double);
}

static inline double real_at(const ProtobufCBinaryData *reals, size_t nth)
{
    double real;
    memcpy(&real, reals->data + nth * sizeof real, sizeof real);
    return real;
}

#endif
