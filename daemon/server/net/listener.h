/* The listening sockets, and the listener that accepts their clients on the main thread and hands
 * them to the loops. */
#ifndef DAEMON_SERVER_NET_LISTENER_H
#define DAEMON_SERVER_NET_LISTENER_H

#include <stddef.h>
#include <sys/stat.h>

#include "base/error.h"
#include "daemon/server/access.h"
#include "daemon/server/net/loop.h"
#include "daemon/server/net/tls.h"
#include "proto/address.h"

/* ---- The settings that SIGHUP can change ---- */

struct runtime_config {
    struct access_policy policy;
    SSL_CTX *tls;            /* its own reference, or NULL */
    bool is_anonymous_given; /* the operator chose what a client without a token may do */
};

/* Whether the settings are safe for an address that other hosts can reach. */
bool runtime_config_allows_exposure(const struct runtime_config *config, const char *address,
                                    struct error *error);

void runtime_config_clear(struct runtime_config *config);

/* ---- Listening sockets ---- */

struct listen_socket {
    int fd; /* non-blocking */
    bool is_tcp;
    bool is_local; /* only this host can reach it */
    bool owns_file;
    struct stat file;  /* of a Unix socket, when it was opened; zeroed if none could be seen */
    char address[128]; /* as bound, with the port that was picked */
};

/* Each of these may resolve a name, which blocks. */
bool listen_socket_open(struct listen_socket *sock, const char *address, struct error *error);
bool listen_address_resolve(const char *text, struct endpoint *endpoint, struct error *error);

/* Takes a socket that systemd passed. */
bool listen_socket_adopt(struct listen_socket *sock, int fd, struct error *error);

/* Also removes the file of a Unix socket that it made. */
void listen_socket_close(struct listen_socket *sock);

/* ---- The listener ---- */

#define MAX_LISTEN_SOCKETS 32

struct listener {
    struct loops *loops;
    const struct runtime_config *config;
    uv_timer_t retry; /* after accepting failed */
    int reserve;      /* a descriptor to give up, so that a client can be turned away; or -1 */
    size_t count;
    struct watched_socket {
        struct listen_socket sock;
        uv_poll_t poll;
    } sockets[MAX_LISTEN_SOCKETS];
};

/* The arguments are borrowed. Call listener_close() and run the loop before freeing it. */
void listener_init(struct listener *listener, uv_loop_t *loop, struct loops *loops,
                   const struct runtime_config *config);

/* Takes the socket, even if it fails. */
bool listener_add(struct listener *listener, struct listen_socket *sock, struct error *error);

/* Whether the settings are safe for all its sockets. It logs any risks that remain. */
bool listener_accepts_config(const struct listener *listener, const struct runtime_config *config,
                             struct error *error);

void listener_start(struct listener *listener);
void listener_close(struct listener *listener);

#endif
