/* Reads a small text file line by line, with or without a byte-order mark, and with any line
 * ending. */
#ifndef BASE_LINES_H
#define BASE_LINES_H

#include "base/error.h"

struct lines {
    char *text, *rest;
    unsigned number; /* of the latest line, from 1 */
};

/* Reads the whole file. It must be closed even if this fails. Errors name the path. */
bool lines_open(struct lines *lines, const char *path, struct error *error);

/* Returns the next line without the blanks around it, or NULL. It is borrowed until the close. */
char *lines_next(struct lines *lines);

/* Wipes the text, which may be secret. */
void lines_close(struct lines *lines);

#endif
