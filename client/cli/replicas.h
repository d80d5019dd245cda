/* How a command went on several servers, which should all end with the same index. It is said of
 * each by its address, or with --json printed as an array. */
#ifndef CLIENT_CLI_REPLICAS_H
#define CLIENT_CLI_REPLICAS_H

#include "client/cli/fleet.h"

/* Starts that call about the index on every server, and waits for all. */
struct broadcast broadcast_call(const struct server_list *servers, const char *name,
                                knnd_call *start(knnd_client *, const char *));

/* Returns whether all succeeded, with one generation. If any failed, it asks what each has now. */
bool replicas_report_load(const struct broadcast *commits, const struct options *options);

#endif
