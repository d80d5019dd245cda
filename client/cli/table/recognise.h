/* What kind of file it is: by its signature, or failing that by its name. */
#ifndef CLIENT_CLI_TABLE_RECOGNISE_H
#define CLIENT_CLI_TABLE_RECOGNISE_H

#include "client/cli/table/format.h"

/* Leaves the input decompressed, and text in UTF-8 or Latin-1. An `extension` that is not NULL
 * stands for that of its name. Returns NULL, and says what to do, if it cannot be read. */
const struct format *recognise(struct input *input, const char *extension);

/* Whether that is the extension of a format that can. */
bool recognise_extension(const char *extension);

/* The same for a file that is to be lines of text. */
const struct format *recognise_lines(struct input *input);

#endif
