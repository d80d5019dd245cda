/* A file of points, streamed into an index. Failures are reported. */
#ifndef CLIENT_CLI_LOAD_H
#define CLIENT_CLI_LOAD_H

#include "client/cli/server.h"
#include "client/formats/table.h"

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

#endif
