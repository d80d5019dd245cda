/* All that SIGHUP can change. */
#ifndef DAEMON_SERVER_NET_LISTENER_H
#define DAEMON_SERVER_NET_LISTENER_H

#include "base/error.h"
#include "daemon/server/access.h"
#include "daemon/server/net/loop.h"
#include "daemon/server/net/tls.h"
#include <stddef.h>
#include <sys/stat.h>

struct runtime_config {
    struct access_policy policy;
    SSL_CTX *tls;            /* its own reference, or NULL */
    bool is_anonymous_given; /* the operator chose what a client without a token may do */
};

/* Whether they are fit for an address that other hosts can reach. */
bool runtime_config_allows_exposure(const struct runtime_config *config, const char *address,
                                    struct error *error);

/* Logs the risks that remain there. */
void runtime_config_warn_of_exposure(const struct runtime_config *config, const char *address);

void runtime_config_clear(struct runtime_config *config);

/* A listening socket. Clients wait in its queue until somebody accepts them. */

struct listen_socket {
    int fd; /* non-blocking */
    bool is_tcp;
    bool is_local; /* only this host can reach it */
    bool owns_file;
    struct stat file;  /* of a Unix socket, when it was opened; zeroed if none could be seen */
    char address[128]; /* as bound, with the port that was picked */
};

/* Each of these may resolve a name, which blocks. */
bool listen_socket_open(struct listen_socket *port, const char *address, struct error *error);
bool address_is_local(const char *address, bool *is_local, struct error *error);

/* Takes a socket that systemd passed. */
bool listen_socket_adopt(struct listen_socket *port, int fd, struct error *error);

/* Returns a non-blocking socket and sets what to call its client; or -1, with errno. */
int accept_socket(const struct listen_socket *port, char *name, size_t name_size);

/* Whether it is a Unix socket that its own permissions, or its folder's, now close to others. An
 * abstract one has none, and nor has one whose file is out of the daemon's sight. */
bool is_restricted(const struct listen_socket *port);

/* Also removes the file of a Unix socket that it made. */
void listen_socket_close(struct listen_socket *port);

/* Accepts the clients of every port, on the main thread, and hands them to the loops. */

#define MAX_LISTEN_SOCKETS 32

struct listener {
    uv_loop_t *loop;
    struct loops *loops;
    const struct runtime_config *config;
    uv_timer_t retry; /* after accepting failed */
    int reserve;      /* a descriptor to give up, so that a client can be turned away; or -1 */
    size_t count;
    struct watched_socket {
        struct listen_socket port;
        uv_poll_t poll;
    } sockets[MAX_LISTEN_SOCKETS];
};

/* All are borrowed. It needs listener_close(), and then the loop to run, before its memory goes. */
void listener_init(struct listener *listener, uv_loop_t *loop, struct loops *loops,
                   const struct runtime_config *config);

/* Takes the port, even if it fails. */
bool listener_add(struct listener *listener, struct listen_socket *port, struct error *error);

/* Whether the rules are fit for its ports. */
bool listener_accepts_config(const struct listener *listener, const struct runtime_config *config,
                             struct error *error);

void listener_start(struct listener *listener);
void listener_close(struct listener *listener);

#endif
