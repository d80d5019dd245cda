/* Replies as frames. A frame is NULL if memory is short. */
#ifndef DAEMON_SERVER_PROTOBUF_REPLY_H
#define DAEMON_SERVER_PROTOBUF_REPLY_H

#include "daemon/core/catalogue/catalogue.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"

/* `body` is a message of the kind that `which` names. */
Knnd__Reply reply_envelope(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body);
struct frame *reply_pack(uint64_t id, bool more, Knnd__Reply__BodyCase which, void *body);

struct frame *reply_done(uint64_t id);
struct frame *reply_error(uint64_t id, const struct error *error);
struct frame *reply_index(uint64_t id, bool more, const struct index *index);

#endif
