#include "daemon/server/protobuf/fields.h"

#include <math.h>

#include "proto/arena.h"

bool fields_are_understood(const ProtobufCMessage *message, struct error *error)
{
    const ProtobufCMessageDescriptor *descriptor = message->descriptor;
    if (message->n_unknown_fields > 0)
        return FAIL(error, ERROR_UNSUPPORTED, "this server does not know field %u of %s",
                    message->unknown_fields[0].tag, descriptor->short_name);
    const char *name = arena_find_nul(message);
    if (name != NULL)
        return FAIL(error, ERROR_INVALID, "the field '%s' holds a NUL", name);

    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        size_t count = 0;
        const ProtobufCMessage *const *inner =
            field->type == PROTOBUF_C_TYPE_MESSAGE ? arena_values(message, field, &count) : NULL;
        while (count-- > 0) {
            if (!fields_are_understood(*inner++, error))
                return false;
        }
    }
    return true;
}

/* The numbers need not agree: the wire also counts MATCH, which is not a metric of points. */
static const Knnd__Metric wire_metrics[METRICS] = {
    [METRIC_EUCLIDEAN] = KNND__METRIC__METRIC_EUCLIDEAN,
    [METRIC_MANHATTAN] = KNND__METRIC__METRIC_MANHATTAN,
    [METRIC_CHEBYSHEV] = KNND__METRIC__METRIC_CHEBYSHEV,
    [METRIC_COSINE] = KNND__METRIC__METRIC_COSINE,
    [METRIC_SPHERE] = KNND__METRIC__METRIC_SPHERE,
};

Knnd__Metric metric_to_wire(enum metric metric)
{
    return wire_metrics[metric];
}

bool metric_from_wire(Knnd__Metric wire, enum metric *metric, struct error *error)
{
    for (*metric = 0; *metric < METRICS; ++*metric) {
        if (wire_metrics[*metric] == wire)
            return true;
    }
    return FAIL(error, ERROR_UNSUPPORTED, "this server does not know metric %d", (int)wire);
}

static bool is_known(Knnd__Dtype wire, struct error *error)
{
    return (unsigned)wire <= KNND__DTYPE__DTYPE_TEXT ||
           FAIL(error, ERROR_UNSUPPORTED, "this server does not know dtype %d", (int)wire);
}

Knnd__Dtype type_to_wire(enum scalar type)
{
    return type == SCALAR_F32 ? KNND__DTYPE__DTYPE_F32 : KNND__DTYPE__DTYPE_F64;
}

bool type_from_wire(Knnd__Dtype wire, enum scalar *type, struct error *error)
{
    if (!is_known(wire, error))
        return false;
    if (wire != KNND__DTYPE__DTYPE_F32 && wire != KNND__DTYPE__DTYPE_F64)
        return FAIL(error, ERROR_INVALID, "the dtype must be F32 or F64, not %d", (int)wire);
    *type = wire == KNND__DTYPE__DTYPE_F32 ? SCALAR_F32 : SCALAR_F64;
    return true;
}

Knnd__Dtype content_to_wire(enum corpus_content content)
{
    return (Knnd__Dtype)(KNND__DTYPE__DTYPE_I64 + content);
}

bool content_from_wire(Knnd__Dtype wire, enum corpus_content *content, struct error *error)
{
    if (!is_known(wire, error))
        return false;
    if (wire < KNND__DTYPE__DTYPE_I64)
        return FAIL(error, ERROR_INVALID,
                    "the match metric takes integers, tokens or text: the dtype must be I64, "
                    "TOKENS or TEXT, not %d",
                    (int)wire);
    *content = (enum corpus_content)(wire - KNND__DTYPE__DTYPE_I64);
    return true;
}

bool owner_from_wire(const ProtobufCBinaryData *wire, struct owner_id *owner, struct error *error)
{
    *owner = NO_OWNER;
    if (wire->len == sizeof *owner)
        memcpy(owner, wire->data, sizeof *owner);
    return wire->len == 0 || owner_is_set(*owner) ||
           FAIL(error, ERROR_INVALID, "an owner is %zu random bytes", sizeof *owner);
}

bool rows_from_wire(const ProtobufCBinaryData *coordinates, size_t row_size, size_t *rows,
                    struct error *error)
{
    if (coordinates->len % row_size != 0)
        return FAIL(error, ERROR_INVALID,
                    "%zu bytes of coordinates are not whole rows of %zu bytes", coordinates->len,
                    row_size);
    *rows = coordinates->len / row_size;
    return true;
}

bool lengths_from_wire(const ProtobufCBinaryData *lengths, const ProtobufCBinaryData *data,
                       size_t unit, size_t *rows, struct error *error)
{
    if (lengths->len % sizeof(uint32_t) != 0)
        return FAIL(error, ERROR_INVALID, "%zu bytes of lengths are not whole uint32",
                    lengths->len);
    *rows = lengths->len / sizeof(uint32_t);
    size_t units = 0;
    for (size_t row = 0; row < *rows; row++)
        units += length_at(lengths, row);
    return (data->len % unit == 0 && data->len / unit == units) ||
           FAIL(error, ERROR_INVALID, "the lengths add up to %zu x %zu bytes, but there are %zu",
                units, unit, data->len);
}

bool edges_check(const ProtobufCBinaryData *edges, struct error *error)
{
    if (edges->len % sizeof(double) != 0 || edges_count(edges) < 2)
        return FAIL(error, ERROR_INVALID, "the edges must be 2 or more float64, not %zu bytes",
                    edges->len);
    for (size_t i = 0; i < edges_count(edges); i++) {
        double edge = real_at(edges, i);
        if (isnan(edge))
            return FAIL(error, ERROR_INVALID, "edge %zu is NaN", i);
        if (i > 0 && edge <= real_at(edges, i - 1))
            return FAIL(error, ERROR_INVALID,
                        "the edges must ascend, but edge %zu is %.17g, after %.17g", i, edge,
                        real_at(edges, i - 1));
    }
    return true;
}
