/* What a table needs of each kind of file. */
#ifndef CLIENT_CLI_TABLE_FORMAT_H
#define CLIENT_CLI_TABLE_FORMAT_H

#include "client/cli/table/table.h"

#define MAX_WIDTH (UINT32_C(1) << 20)

struct format {
    /* Sets the table's reader, width, columns and type, and its rows if they are known. */
    bool (*open)(struct table *table, const struct table_options *options);
    /* As table_read(), with the columns taken and in the table's type. */
    bool (*read)(struct table *table, const struct table_rows *to, size_t capacity, size_t *rows);
    /* Called even if `open` failed. */
    void (*close)(void *reader);
};

extern const struct format npy_format, csv_format;

#endif
