/* A listening socket. Clients wait in its queue until somebody accepts them. */
#ifndef DAEMON_NET_PORT_H
#define DAEMON_NET_PORT_H

#include <stddef.h>
#include <sys/stat.h>

#include "base/error.h"

struct port {
    int fd; /* non-blocking */
    bool is_tcp;
    bool is_local; /* only this host can reach it */
    bool owns_file;
    struct stat file;  /* of a Unix socket, when it was opened; zeroed if none could be seen */
    char address[128]; /* as bound, with the port that was picked */
};

/* Each of these may resolve a name, which blocks. */
bool port_open(struct port *port, const char *address, struct error *error);
bool port_would_be_local(const char *address, bool *is_local, struct error *error);

/* Takes a socket that systemd passed. */
bool port_adopt(struct port *port, int fd, struct error *error);

/* Returns a non-blocking socket and sets what to call its client; or -1, with errno. */
int port_accept(const struct port *port, char *name, size_t name_size);

/* Whether it is a Unix socket that its own permissions, or its folder's, now close to others. An
 * abstract one has none, and nor has one whose file is out of the daemon's sight. */
bool port_is_restricted(const struct port *port);

/* Also removes the file of a Unix socket that it made. */
void port_close(struct port *port);

#endif
