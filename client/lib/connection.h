/* The way to one server, which can be opened any number of times. Knows nothing of calls.
 *
 * A function that fails says why in `failure`. Its caller then aborts the connection. */
#ifndef CLIENT_LIB_CONNECTION_H
#define CLIENT_LIB_CONNECTION_H

#include "client/lib/channel.h"
#include "proto/address.h"
#include "proto/knnd.pb-c.h"

struct connector {
    int fd;                 /* -1, or the socket, which becomes writable when there is news */
    uint64_t serial;        /* how many sockets there have been */
    bool has_been_accepted; /* any of them, since its owner cleared this */
    struct addrinfo *found, *next;
};

enum connection_state {
    CONNECTION_CLOSED,
    CONNECTION_CONNECTING,
    CONNECTION_HANDSHAKING, /* with any TLS handshake */
    CONNECTION_OPEN,
};

struct connection {
    enum connection_state state;
    struct failure failure; /* why it was last closed */
    uint64_t deadline;      /* for opening, or NEVER */
    bool has_been_open;

    char address_text[272]; /* the address as it was given, or empty if there is none */
    struct address address;
    knnd_options *options; /* held, or NULL */

    struct connector connector;
    struct channel channel;
    uint64_t last_id; /* of a request; never reused, even on a later socket */

    struct {
        char version[64], device[256];
        bool gpu, admin;
        uint32_t max_frame, max_k;
        uint64_t instance;
    } server;
};

void connection_init(struct connection *connection);

/* Of a closed one: says where it leads, or that it leads nowhere. */
bool connection_set_server(struct connection *connection, const char *address,
                           knnd_options *options);
void connection_clear_server(struct connection *connection);

static inline bool connection_has_server(const struct connection *connection)
{
    return connection->address_text[0] != '\0';
}

/* Starts to open it. Blocks only to look up the host. */
bool connection_open(struct connection *connection, uint64_t deadline);

/* If it is opening, goes on with that, except for reading and writing. */
bool connection_advance(struct connection *connection);

Knnd__Request connection_request(struct connection *connection, Knnd__Request__BodyCase which,
                                 void *body);

/* Takes a reply whose id is 0, or any before it is open. */
bool connection_receive(struct connection *connection, const Knnd__Reply *reply);

/* Closes it, and adds to `failure` what it was doing. */
void connection_abort(struct connection *connection);

static inline knnd_status status_of(const Knnd__Error *error)
{
    return (int)error->code > 0 ? (knnd_status)error->code : KNND_PROTOCOL;
}

#endif
