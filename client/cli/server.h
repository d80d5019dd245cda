/* The server that a command talks to: the one it was told of, or a private one. */
#ifndef CLIENT_CLI_SERVER_H
#define CLIENT_CLI_SERVER_H

#include "client/cli/options.h"

struct server {
    knnd_client *client;
    const char *address;   /* NULL for the library's default */
    knnd_options *options; /* borrowed, and shared by every connection */
    double timeout, retry;
    struct private_daemon *daemon;
};

/* Failures are reported. Close it even if this fails. */
bool server_open(struct server *server, const char *address, knnd_options *access,
                 const struct options *options);
void server_close(struct server *server);

/* One more connection, or NULL. */
knnd_client *server_connect(const struct server *server);

/* Reports the failure, if it is one, of a blocking function on the server's client. */
bool server_ok(const struct server *server, knnd_status status);

#endif
