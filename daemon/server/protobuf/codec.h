/* What the files of the protobuf front share. */
#ifndef DAEMON_SERVER_PROTOBUF_CODEC_H
#define DAEMON_SERVER_PROTOBUF_CODEC_H

#include "daemon/server/requests.h"
#include "proto/knnd.pb-c.h"

/* A request that is being served. */
struct call {
    struct session *session;
    const Knnd__Request *request;
    struct owner_id owner;
};

/* The sink for a task that the call opens. */
static inline struct sink sink_of(const struct call *call,
                                  void (*write)(struct sink *sink, const void *result, bool more))
{
    return (struct sink){call->session->front, call->request->id, .write = write};
}

/* Decodes a query of any kind, and opens its task unless it fails. */
bool serve_query(struct call *call, struct error *error);

static inline struct bytes bytes_from_wire(ProtobufCBinaryData bytes)
{
    return (struct bytes){bytes.data, bytes.len};
}

static inline ProtobufCBinaryData bytes_to_wire(struct bytes bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static inline struct wire_span span_from_wire(const Knnd__Span *span)
{
    return (struct wire_span){span->offset, span->size};
}

/* The core's public enums have the wire's numbers, so even unknown ones pass as they are. */
#define SAME(type, name) ((int)type##_##name == (int)KNND__##type##__##type##_##name)
#define SAME_METRIC(name) ((int)METRIC_CODE_##name == (int)KNND__METRIC__METRIC_##name)
_Static_assert(SAME(DTYPE, F32) && SAME(DTYPE, F64) && SAME(DTYPE, I64) && SAME(DTYPE, TOKENS) &&
                   SAME(DTYPE, TEXT) && SAME_METRIC(EUCLIDEAN) && SAME_METRIC(MANHATTAN) &&
                   SAME_METRIC(CHEBYSHEV) && SAME_METRIC(COSINE) && SAME_METRIC(SPHERE) &&
                   SAME_METRIC(MATCH) && SAME_METRIC(DOT) && SAME(UNIT, UNSPECIFIED) &&
                   SAME(UNIT, DEGREES) && SAME(UNIT, ARCMINUTES) && SAME(UNIT, ARCSECONDS) &&
                   SAME(UNIT, KILOMETRES) && SAME(UNIT, METRES) && SAME(DETAIL, FULL) &&
                   SAME(DETAIL, IDS) && SAME(DETAIL, COUNTS) && SAME(DETAIL, KTH) &&
                   SAME(PLACEMENT, RESIDENT) && SAME(PLACEMENT, REPLICATED) &&
                   SAME(PLACEMENT, SPLIT) && SAME(PLACEMENT, STREAMED),
               "the core and the wire agree on their numbers");

/* Packs a reply into the frame that the sink has reserved. `body` is a message of the kind that
 * `which` names, and the filler is the one that it holds, or NULL. */
void sink_pack(struct sink *sink, bool more, Knnd__Reply__BodyCase which, void *body,
               const struct frame_filler *filler);

#endif
