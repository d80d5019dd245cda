/* Answers as lines of CSV. Write errors are left for the file to show. */
#ifndef CLIENT_CLI_SHEET_H
#define CLIENT_CLI_SHEET_H

#include <stdio.h>

#include "client/cli/search.h"

struct sheet {
    FILE *file;
    const struct question *question;
    knnd_dtype type;
    struct buffer text; /* not yet written. It starts with the heading */
    uint64_t rank;      /* that a continued list has reached */
};

/* Writes nothing yet. */
void sheet_open(struct sheet *sheet, FILE *file, const struct search *search);

/* Zeroed is closed. */
void sheet_close(struct sheet *sheet);

/* Of the queries from `first_row` on. Pair counts get only their heading. */
void sheet_write(struct sheet *sheet, const struct answers *answers, uint64_t first_row);

/* `kept`, which may be NULL, has the queries from `first_row` on. */
void sheet_write_lists(struct sheet *sheet, const knnd_lists *lists, const struct passthrough *kept,
                       uint64_t first_row);

#endif
