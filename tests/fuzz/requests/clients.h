/* Stands in for daemon/server/net: two event loops, and a few connections with a client at each.
 */
#ifndef TESTS_FUZZ_REQUESTS_CLIENTS_H
#define TESTS_FUZZ_REQUESTS_CLIENTS_H

#include "daemon/server/session.h"
#include "tests/fuzz/requests/generator.h"

#define LOOPS 2
#define CLIENTS 3

struct client {
    struct peer peer;
    struct session session;
    struct checker checker;
    struct generator generator;
    size_t unsent;
    bool is_connected;
    bool is_stalled; /* it leaves its replies unread */
    bool is_broken;  /* a reply was lost */
};

/* Connects the client, and usually greets. */
void client_connect(struct client *client, struct loop_context *context, struct dice *dice);

/* The rest do nothing to a client that is not connected. */

/* Sends a request of that kind, unless the session is saturated. */
void client_send(struct client *client, Knnd__Request__BodyCase which);

/* What the client's loop does before each poll. */
void client_poll(struct client *client);

/* What the client's loop does after a reload. */
void client_reauthorise(struct client *client);

void client_close(struct client *client);

/* How many requests have broken the protocol since the last call. They have no outcome in the
 * counters. */
uint64_t clients_take_violations(void);

/* Takes one of the owners whose connection closed while it was ending, if there is any left. */
bool clients_take_orphaned(struct owner_id *owner);

#endif
