/* A socket on which clients arrive. */
#ifndef DAEMON_NET_LISTENER_H
#define DAEMON_NET_LISTENER_H

#include "daemon/net/loop.h"

struct listener {
    union socket socket;
    uv_timer_t retry;    /* for a client that there was no memory to accept */
    struct loops *loops; /* that serve them */
    char address[128];   /* as bound, with the port that was picked */
    bool is_local;       /* only this host can reach it */
};

/* Resolves the address, which blocks: call it before the loop runs. Whether or not it succeeds,
 * the listener needs listener_close(), and then the loop to run, before its memory goes. */
bool listener_open(struct listener *listener, uv_loop_t *loop, struct loops *loops,
                   const char *address, struct error *error);

void listener_close(struct listener *listener);

#endif
