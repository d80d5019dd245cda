/* Connects a socket to each of a host's addresses in turn, and blocks only to look them up. */
#ifndef CLIENT_LIB_DIAL_H
#define CLIENT_LIB_DIAL_H

#include "client/lib/failure.h"
#include "proto/address.h"

struct dial {
    int fd;                 /* -1, or the socket, which becomes writable when there is news */
    uint64_t serial;        /* how many sockets there have been */
    bool has_been_accepted; /* any of them, since its owner cleared this */
    struct addrinfo *found, *next;
};

bool dial_start(struct dial *dial, const struct address *address, struct failure *failure);

/* Sets `fd` to -1 for now, or to the connected socket, which is then the caller's. */
bool dial_advance(struct dial *dial, int *fd, struct failure *failure);

/* After any outcome. It can be started again. */
void dial_stop(struct dial *dial);

#endif
