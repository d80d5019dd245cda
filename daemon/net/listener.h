/* Accepts the clients of every port, on the main thread, and hands them to the loops. */
#ifndef DAEMON_NET_LISTENER_H
#define DAEMON_NET_LISTENER_H

#include "daemon/net/loop.h"
#include "daemon/net/port.h"
#include "daemon/net/rules.h"

#define MAX_PORTS 32

struct listener {
    uv_loop_t *loop;
    struct loops *loops;
    const struct rules *rules;
    uv_timer_t retry; /* after accepting failed */
    int reserve;      /* a descriptor to give up, so that a client can be turned away; or -1 */
    size_t count;
    struct gateway {
        struct port port;
        uv_poll_t poll;
    } gateways[MAX_PORTS];
};

/* All are borrowed. It needs listener_close(), and then the loop to run, before its memory goes. */
void listener_init(struct listener *listener, uv_loop_t *loop, struct loops *loops,
                   const struct rules *rules);

/* Takes the port, even if it fails. */
bool listener_add(struct listener *listener, struct port *port, struct error *error);

/* Whether the rules are fit for its ports. */
bool listener_accepts_rules(const struct listener *listener, const struct rules *rules,
                            struct error *error);

void listener_start(struct listener *listener);
void listener_close(struct listener *listener);

#endif
