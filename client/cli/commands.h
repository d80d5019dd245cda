/* knn's commands. Each reports its own failure. */
#ifndef CLIENT_CLI_COMMANDS_H
#define CLIENT_CLI_COMMANDS_H

#include "client/cli/fleet.h"

bool command_load(struct server *server, const struct options *options);
bool command_list(struct server *server, const struct options *options);
bool command_info(struct server *server, const struct options *options);
bool command_drop(struct server *server, const struct options *options);
bool command_stats(struct server *server, const struct options *options);
/* Also radius, pairs and match: the options hold the question. */
bool command_query(struct server *server, const struct options *options);
bool command_histogram(struct server *server, const struct options *options);
bool command_bench(struct server *server, const struct options *options);

/* For two servers or more. */
bool command_load_replicas(const struct server_list *servers, const struct options *options);
bool command_info_replicas(const struct server_list *servers, const struct options *options);
bool command_drop_replicas(const struct server_list *servers, const struct options *options);

#endif
