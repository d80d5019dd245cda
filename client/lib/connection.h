/* A connection to one server, which can be opened any number of times: connecting a socket, any TLS
 * handshake, and the Hello. It knows nothing of calls.
 *
 * A function that fails sets the connection's `failure`, and its caller then aborts the connection.
 */
#ifndef CLIENT_LIB_CONNECTION_H
#define CLIENT_LIB_CONNECTION_H

#include "client/lib/channel.h"
#include "client/lib/region.h"

enum connection_state {
    CONNECTION_CLOSED,
    CONNECTION_CONNECTING,  /* the channel's socket polls writable once connect() has ended */
    CONNECTION_HANDSHAKING, /* TLS, if any, and the Hello */
    CONNECTION_OPEN,
};

struct client_conn {
    enum connection_state state;
    struct failure failure;                /* why it was last closed */
    uint64_t deadline;                     /* for opening, or NEVER */
    bool has_been_accepted, has_been_open; /* any socket, since the server was set */

    char address_text[272]; /* the address as it was given, or empty if there is none */
    struct address address;
    knnd_options *options; /* a reference, or NULL */

    struct addrinfo *found, *untried; /* the host's addresses, while connecting */
    uint64_t serial;                  /* how many sockets there have been */
    struct channel channel;
    struct client_region region; /* which ends with the socket */
    uint64_t last_id;            /* of a request; never reused, even on a later socket */

    struct {
        char version[64], device[256];
        bool gpu, admin;
        uint32_t max_frame, max_k;
        uint64_t instance;
    } server; /* from the latest Welcome */
};

void connection_init(struct client_conn *connection);

/* Sets the server of a closed connection. */
bool connection_set_server(struct client_conn *connection, const char *address,
                           knnd_options *options);

/* Closes the connection, and leaves it with no server. */
void connection_clear_server(struct client_conn *connection);

/* Whether the channel can be read and written. */
static inline bool connection_has_channel(const struct client_conn *connection)
{
    return connection->state >= CONNECTION_HANDSHAKING;
}

/* Starts to open the connection. Blocks only to look up the host. */
bool connection_open(struct client_conn *connection, uint64_t deadline);

/* Takes the next step in opening the connection. Reading and writing are left to the caller. */
bool connection_advance(struct client_conn *connection);

/* Wraps `body`, a message of the type that `which` names, in a request with the next id. */
Knnd__Request connection_request(struct client_conn *connection, Knnd__Request__BodyCase which,
                                 void *body);

/* Asks for a region if it is time to, for a call that has so many bytes to move. Returns whether it
 * did: no call should then make a request until the reply has come. */
bool connection_ask_for_region(struct client_conn *connection, uint64_t bytes);

/* Takes a reply that belongs to no call: its id is 0 or was never sent, or the connection is not
 * open yet. */
bool connection_receive(struct client_conn *connection, const Knnd__Reply *reply);

/* Closes the connection, and adds to `failure` whether it was open or being opened. */
void connection_abort(struct client_conn *connection);

static inline knnd_status status_of(const Knnd__Error *error)
{
    return (int)error->code > 0 ? (knnd_status)error->code : KNND_PROTOCOL;
}

#endif
