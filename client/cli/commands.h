/* knn's commands, and the parts of `knn load` that others use. Every function reports its own
 * failure to the user. */
#ifndef CLIENT_CLI_COMMANDS_H
#define CLIENT_CLI_COMMANDS_H

#include "client/cli/server.h"

/* Runs `knn load`; or with --points, fills the private daemon and prints nothing. */
bool command_load(struct server_conn *server, const struct options *options);
bool command_list(struct server_conn *server, const struct options *options);
bool command_info(struct server_conn *server, const struct options *options);
bool command_drop(struct server_conn *server, const struct options *options);
bool command_stats(struct server_conn *server, const struct options *options);
/* Runs radius, pairs and match too, since the options hold the question. */
bool command_query(struct server_conn *server, const struct options *options);
bool command_histogram(struct server_conn *server, const struct options *options);
bool command_bench(struct server_conn *server, const struct options *options);

/* The commands for two servers or more. */
bool command_load_replicas(const struct server_list *servers, const struct options *options);
bool command_info_replicas(const struct server_list *servers, const struct options *options);
bool command_drop_replicas(const struct server_list *servers, const struct options *options);

/* ---- Loading ---- */

#define SKIP_ADVICE "--skip-invalid leaves such rows out"

/* Opens a file for rows of that type. Text is whole lines, unless the options choose columns.
 * Returns NULL if it fails. */
struct table *load_open_as(const char *path, struct table_options reading, knnd_dtype type);

/* Opens a file of the index's points as the options say. Returns NULL if it fails. */
struct table *load_open(const struct options *options, const char *path,
                        const struct coordinate_spec *spec);

/* Allocates room for that many of the table's rows. */
struct table_rows load_allocate(const struct table *table, size_t rows);
void load_free(const struct table_rows *rows);

/* Reports a load on several servers, and returns whether all have committed the same generation. */
bool replicas_report_load(const struct broadcast *commits, const struct options *options);

#endif
