/* How long the server waits for a client that does not do its part. */
#ifndef DAEMON_NET_PATIENCE_H
#define DAEMON_NET_PATIENCE_H

#include "daemon/server/access.h"

enum wait {
    WAIT_HELLO, /* for its handshake and greeting */
    WAIT_USER,  /* for the name service to say who it is */
    WAIT_FRAME, /* for the rest of a frame */
    WAIT_ROOM,  /* for it to read */
    WAIT_IDLE,  /* for anything at all */
    WAITS,
};

struct patience {
    uint64_t since[WAITS]; /* NEVER while it is not waiting for that */
};

void patience_init(struct patience *patience);

/* Starts that wait, unless it is under way; or ends it. */
void patience_set(struct patience *patience, enum wait wait, bool is_waiting, uint64_t now);

/* The client has done its part. */
void patience_end(struct patience *patience, enum wait wait);

/* When the first wait runs out, or NEVER. If that is no later than `now`, the error says which. */
uint64_t patience_deadline(const struct patience *patience, const struct limits *limits,
                           uint64_t now, struct error *error);

#endif
