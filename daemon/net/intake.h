/* A connection's buffer for frames that are arriving. It has one only while it needs one, and a
 * large one counts toward the service's load. */
#ifndef DAEMON_NET_INTAKE_H
#define DAEMON_NET_INTAKE_H

#include "daemon/server/session.h"
#include "proto/frame.h"

struct intake {
    struct frame_reader reader;
    size_t counted;
};

/* As frame_reader_space(). It first takes any `spare` buffer, if it has none. */
uint8_t *intake_space(struct intake *intake, struct loop_context *context,
                      struct frame_reader *spare, size_t *size, struct error *error);

/* After reading: gives up a buffer that holds nothing, to `spare`. */
void intake_rest(struct intake *intake, struct loop_context *context, struct frame_reader *spare);

void intake_clear(struct intake *intake, struct loop_context *context);

#endif
