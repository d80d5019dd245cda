/* Stands in for daemon/server/net: two loops' desks, and a few connections with a client at each.
 */
#ifndef TESTS_FUZZ_REQUESTS_CLIENTS_H
#define TESTS_FUZZ_REQUESTS_CLIENTS_H

#include "daemon/server/session.h"
#include "tests/fuzz/requests/author.h"

#define DESKS 2
#define CLIENTS 3

struct client {
    struct peer peer;
    struct session session;
    struct referee referee;
    struct author author;
    size_t unsent;
    bool is_connected;
    bool is_deaf;   /* it leaves its replies unread */
    bool is_broken; /* one was lost */
};

/* Connects it, and usually greets. */
void client_dial(struct client *client, struct loop_context *context, struct dice *dice);

/* The rest do nothing to one that is not connected. */

/* Unless the session is saturated. */
void client_send(struct client *client, Knnd__Request__BodyCase which);

/* What its loop does before each poll. */
void client_attend(struct client *client);

/* What its loop does after a reload. */
void client_review(struct client *client);

void client_hang_up(struct client *client);

/* How many requests have broken the protocol since the last call. They have no outcome in the
 * meters. */
uint64_t clients_take_violations(void);

/* Takes one of the owners whose connection closed while it was ending, if there is any left. */
bool clients_take_spared(struct owner_id *owner);

#endif
