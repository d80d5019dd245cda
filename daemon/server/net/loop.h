/* The event loops: threads that serve connections, each with a libuv loop. A connection stays on
 * one. These functions are for the main thread, and only loops_stop() waits. */
#ifndef DAEMON_SERVER_NET_LOOP_H
#define DAEMON_SERVER_NET_LOOP_H

#include "daemon/server/net/connection.h"

#define MAX_LOOPS 256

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

void loops_set_policy(struct loops *loops, const struct access_policy *policy);

/* Fails the requests that need a device, now and until the outage is set to NULL. The error is
 * borrowed for ever. */
void loops_set_outage(struct loops *loops, const struct error *outage);

/* Fails the requests that those devices hold. */
void loops_give_up_on(struct loops *loops, device_set hung);

/* Pings every loop, and returns whether all of them answered the previous ping. */
bool loops_ping(struct loops *loops);

/* Closes each connection once it has all its replies. No more may be assigned. */
void loops_drain(struct loops *loops);

/* Closes every connection, and returns once their tasks have completed. */
void loops_stop(struct loops *loops);

#endif
