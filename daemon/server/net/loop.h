/* The event loops: threads that serve connections, each with a libuv loop. A connection stays on
 * one. These functions are for the main thread, and only loops_stop() waits. */
#ifndef DAEMON_SERVER_NET_LOOP_H
#define DAEMON_SERVER_NET_LOOP_H

#include "daemon/server/net/connection.h"

#define MAX_LOOPS 256

/* What the main thread asks of the loops. */
struct loop_commands {
    const struct access_policy *policy; /* to copy, or NULL */
    /* The requests that need a device fail with this error, now and until it is set to NULL. It is
     * borrowed for ever. */
    const struct error *outage;
    bool sets_outage;
    device_set hung; /* the requests that these devices hold fail */
    bool drain;      /* each connection closes once it has its replies; no more may be assigned */
    bool stop;       /* for loops_stop() */
};

struct loops {
    unsigned count;
    struct loop *each[MAX_LOOPS];
};

/* loops_stop() must follow, even after a failure. The policy is copied. */
bool loops_start(struct loops *loops, struct core *core, const struct access_policy *policy,
                 struct error *error);

/* The loop with the fewest connections takes the socket, and frees `accepted`. */
void loops_assign(struct loops *loops, struct accepted_socket *accepted);

unsigned loops_count_connections(const struct loops *loops);

void loops_command(struct loops *loops, struct loop_commands commands);

/* Pings every loop, and returns whether all of them answered the previous ping. */
bool loops_ping(struct loops *loops);

/* Closes every connection, and returns once their tasks have completed. */
void loops_stop(struct loops *loops);

#endif
