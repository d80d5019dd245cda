#ifndef CLIENT_CLI_SERVER_H
#define CLIENT_CLI_SERVER_H

#include "client/cli/options.h"

/* The server that a command talks to: the one it was told of, or a private one. */

struct server {
    knnd_client *client;
    const char *address;   /* NULL for the library's default */
    knnd_options *options; /* borrowed, and shared by every connection */
    double timeout, retry;
    struct private_daemon *daemon;
};

/* One more connection, or NULL. */
knnd_client *server_connect(const struct server *server);

/* Reports the failure, if it is one, of a blocking function on the server's client. */
bool server_ok(const struct server *server, knnd_status status);

/* Every server that a command was given. Most commands take one, and a few any number. */

struct server_list {
    struct server *each;  /* in the order given */
    size_t count;         /* at least 1 */
    knnd_options *access; /* one for all, because a token's file may be a pipe */
};

/* Fails unless it reaches all, and reports each that it cannot. Close it even then. */
bool server_list_open(struct server_list *servers, const struct options *options);
void server_list_close(struct server_list *servers);

/* A call on each server, by its place in the fleet. */
struct broadcast {
    const struct server_list *servers;
    knnd_call *calls[MAX_SERVERS];
};

/* Advances all together until each is done. Returns how many failed. */
size_t broadcast_wait(const struct broadcast *broadcast);
void broadcast_free(const struct broadcast *broadcast);

/* Of a call that is done: why it failed, and the index that it tells of. Either may be NULL. */
const char *broadcast_error(const struct broadcast *broadcast, size_t nth);
const knnd_index *broadcast_index(const struct broadcast *broadcast, size_t nth);

#endif
