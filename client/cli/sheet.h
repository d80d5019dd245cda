/* Answers as lines of CSV. Write errors are left for the file to show. */
#ifndef CLIENT_CLI_SHEET_H
#define CLIENT_CLI_SHEET_H

#include <stdio.h>

#include "client/cli/search.h"

struct csv_writer {
    FILE *file;
    const struct question *question;
    knnd_dtype type;
    struct buffer text; /* not yet written. It starts with the heading */
    uint64_t rank;      /* that a continued list has reached */
};

/* Writes nothing yet. */
void csv_writer_open(struct csv_writer *csv, FILE *file, const struct search *search);

/* Zeroed is closed. */
void csv_writer_close(struct csv_writer *csv);

/* Of the queries from `first_row` on. Pair counts get only their heading. */
void csv_writer_write(struct csv_writer *csv, const struct answers *answers, uint64_t first_row);

/* `kept`, which may be NULL, has the queries from `first_row` on. */
void csv_writer_write_lists(struct csv_writer *csv, const knnd_lists *lists,
                            const struct passthrough *kept, uint64_t first_row);

#endif
