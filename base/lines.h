/* A small text file, line by line, however it was saved: with a byte-order mark, or any line
 * ending.
 */
#ifndef BASE_LINES_H
#define BASE_LINES_H

#include "base/error.h"

struct lines {
    char *text, *rest;
    unsigned number; /* of the latest line, from 1 */
};

/* Reads it whole. It must be closed even if this fails. Errors name the path. */
bool lines_open(struct lines *lines, const char *path, struct error *error);

/* Returns the next line without the blanks around it, or NULL. It is borrowed until the close. */
char *lines_next(struct lines *lines);

/* Wipes the text, which may be secret. */
void lines_close(struct lines *lines);

#endif
