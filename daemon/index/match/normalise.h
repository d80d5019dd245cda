/* Gives all spellings of a text one form: Unicode's NFC, perhaps with its case folded. */
#ifndef DAEMON_INDEX_MATCH_NORMALISE_H
#define DAEMON_INDEX_MATCH_NORMALISE_H

#include "daemon/index/match/ragged.h"

/* The normal form has at most so many bytes for each of the text's. */
#define MAX_GROWTH 3

/* Writes the normal form and sets its size, in linear time. Returns false if the text is not UTF-8.
 * A character with more than 30 combining marks, which no language needs, stays as it is spelt. */
bool normalise(struct string text, bool fold_case, char *normal, size_t *size);

#endif
