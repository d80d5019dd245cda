/* Every server that a command was given. Most commands take one, and a few any number. */
#ifndef CLIENT_CLI_FLEET_H
#define CLIENT_CLI_FLEET_H

#include "client/cli/server.h"

struct fleet {
    struct server *servers; /* in the order given */
    size_t count;           /* at least 1 */
    knnd_options *access;   /* one for all, because a token's file may be a pipe */
};

/* Fails unless it reaches all, and reports each that it cannot. Close it even then. */
bool fleet_open(struct fleet *fleet, const struct options *options);
void fleet_close(struct fleet *fleet);

/* A call on each server, by its place in the fleet. */
struct round {
    const struct fleet *fleet;
    knnd_call *calls[MAX_SERVERS];
};

/* Advances all together until each is done. Returns how many failed. */
size_t round_wait(const struct round *round);
void round_free(const struct round *round);

/* Of a call that is done: why it failed, and the index that it tells of. Either may be NULL. */
const char *round_error(const struct round *round, size_t nth);
const knnd_index *round_index(const struct round *round, size_t nth);

#endif
