/* A command's connections: to the servers that it was given, or to a private daemon that it starts.
 * Failures are reported. */
#ifndef CLIENT_CLI_SERVER_H
#define CLIENT_CLI_SERVER_H

#include "client/cli/options.h"

struct server_conn {
    knnd_client *client;
    const char *address;   /* NULL for the library's default */
    knnd_options *options; /* borrowed, and shared by every connection */
    double timeout, retry;
    struct private_daemon *daemon;
    bool has_bad_option; /* the command failed because an option does not suit the index */
};

/* Opens another connection to the server, or returns NULL. */
knnd_client *server_connect(const struct server_conn *server);

/* Checks the status of a blocking function on the server's client. */
bool server_ok(const struct server_conn *server, knnd_status status);

/* Every server that a command was given. Only load, info and drop take several. */
struct server_list {
    struct server_conn *each; /* in the order given */
    size_t count;             /* at least 1 */
    knnd_options *access;     /* one for all, because a token's file may be a pipe */
};

/* Connects to every server, and fails unless it reaches all. Close the list even then. */
bool server_list_open(struct server_list *servers, const struct options *options);
void server_list_close(struct server_list *servers);

/* A call on each server, by its place in the list. */
struct broadcast {
    const struct server_list *servers;
    knnd_call *calls[MAX_SERVERS];
};

/* Starts that call about the index on every server, and waits for all. */
struct broadcast broadcast_call(const struct server_list *servers, const char *name,
                                knnd_call *start(knnd_client *, const char *));

/* Advances all the calls together until each is done. Returns whether all succeeded. */
bool broadcast_wait(const struct broadcast *broadcast);
void broadcast_free(const struct broadcast *broadcast);

/* A finished call's error, and the index that it reports. Either may be NULL. */
const char *broadcast_error(const struct broadcast *broadcast, size_t nth);
const knnd_index *broadcast_index(const struct broadcast *broadcast, size_t nth);

#endif
