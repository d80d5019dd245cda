/* What kind of file it is: by its signature, or failing that by its name. */
#ifndef CLIENT_FORMATS_RECOGNISE_H
#define CLIENT_FORMATS_RECOGNISE_H

#include "client/formats/format.h"

/* Leaves the input decompressed, and text decoded. The hints' format stands for the extension of
 * its name. Returns NULL, and says what to do, if it cannot be read. */
const struct format *format_detect(struct input *input, const struct hints *hints);

/* The same for a file that is to be lines of text. */
const struct format *format_detect_lines(struct input *input, const struct hints *hints);

#endif
