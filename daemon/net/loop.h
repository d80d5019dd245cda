/* The threads that serve connections, each with a libuv loop. A connection stays with one. */
#ifndef DAEMON_NET_LOOP_H
#define DAEMON_NET_LOOP_H

#include "daemon/net/connection.h"

#define MAX_LOOPS 256

/* An accepted socket on its way to a loop. */
struct arrival {
    struct list link;
    int fd;
    uv_handle_type type; /* UV_TCP or UV_NAMED_PIPE */
};

struct loops {
    unsigned count;
    struct loop *each[MAX_LOOPS];
};

/* Whether or not it succeeds, they need loops_stop(). */
bool loops_start(struct loops *loops, unsigned count, struct service *service, struct error *error);

/* The loop with the fewest connections takes the socket, and frees the arrival. */
void loops_assign(struct loops *loops, struct arrival *arrival);

/* Closes every connection, and returns once their tasks are home. */
void loops_stop(struct loops *loops);

#endif
