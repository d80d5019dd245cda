/* Replies as frames, and the wire's names for our types. A frame is NULL if memory is short. */
#ifndef DAEMON_SERVICE_REPLY_H
#define DAEMON_SERVICE_REPLY_H

#include "daemon/service/catalogue.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"

/* `body` is a message of the kind that `which` names. */
Knnd__Reply reply_envelope(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body);
struct frame *reply_pack(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body);

struct frame *reply_done(uint64_t id);
struct frame *reply_error(uint64_t id, const struct error *error);
struct frame *reply_index(uint64_t id, bool more, const struct index *index);

Knnd__Type type_to_wire(enum scalar type);
bool type_from_wire(Knnd__Type wire, enum scalar *type, struct error *error);

/* Counts the rows of a `coordinates` field. */
bool rows_from_wire(const ProtobufCBinaryData *coordinates, size_t row_size, size_t *rows,
                    struct error *error);

#endif
