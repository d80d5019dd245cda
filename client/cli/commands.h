#ifndef CLIENT_CLI_COMMANDS_H
#define CLIENT_CLI_COMMANDS_H

#include "client/cli/server.h"
#include "client/formats/table.h"

/* knn's commands. Each reports its own failure. */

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

/* A file of points, streamed into an index. Failures are reported. */

#define SKIP_ADVICE "--skip-invalid leaves such rows out"

/* Opens a file for rows of that type. Text is whole lines, unless the options choose columns.
 * Returns NULL if it fails. */
struct table *load_open_as(const char *path, struct table_options reading, knnd_dtype type);

/* Opens a file of the index's points as the options say. Returns NULL if it fails. */
struct table *load_open(const struct options *options, const char *path,
                        const struct coordinate_spec *spec);

/* Room for that many of such a table's rows. */
struct table_rows load_allocate(const struct table *table, size_t rows);
void load_free(const struct table_rows *rows);

/* Loads the options' points under their name. */
bool load_points(struct server *server, const struct options *options);

/* How a command went on several servers, which should all end with the same index. It is said of
 * each by its address, or with --json printed as an array. */

/* Starts that call about the index on every server, and waits for all. */
struct broadcast broadcast_call(const struct server_list *servers, const char *name,
                                knnd_call *start(knnd_client *, const char *));

/* Returns whether all succeeded, with one generation. If any failed, it asks what each has now. */
bool replicas_report_load(const struct broadcast *commits, const struct options *options);

#endif
