/* A file of points, streamed into an index. Failures are reported. */
#ifndef CLIENT_CLI_LOAD_H
#define CLIENT_CLI_LOAD_H

#include "client/cli/server.h"

/* Loads the options' points under their name. Returns the index's description, or NULL. */
knnd_report *load_points(struct server *server, const struct options *options);

#endif
