/* The main thread: it opens the listening sockets, starts the loops, and handles signals and
 * systemd until the daemon stops. */
#ifndef DAEMON_SERVER_NET_SERVER_H
#define DAEMON_SERVER_NET_SERVER_H

#include "daemon/server/net/listener.h"

#define MAX_ADDRESSES 16
#define ADDRESS_SIZE 272

struct listen_addresses {
    size_t count;
    char each[MAX_ADDRESSES][ADDRESS_SIZE];
};

struct server_options {
    /* Used besides any sockets from systemd. With neither, the server takes the default address. */
    const struct listen_addresses *listen;
    const char *http; /* or NULL */

    /* Sets the store, or NULL for none. It is given the first address as it is bound, or NULL if
     * its port was picked, and so will be another at the next start. */
    bool (*open_store)(void *context, const char *address, struct store **store,
                       struct error *error);
    /* For SIGHUP. On success, the caller must clear `config`. */
    bool (*read_config)(void *context, struct runtime_config *config, struct error *error);
    void *context;
};

/* Listens, restores the stored indexes, tells the operator and systemd that it is ready, and serves
 * until SIGTERM or SIGINT, or until the device is lost. A reload replaces `config` in place.
 * When it returns, the core has no session and no task. */
bool server_run(struct core *core, const struct server_options *options,
                struct runtime_config *config, struct error *error);

#endif
