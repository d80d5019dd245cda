/* Text in other encodings, as UTF-8. */
#ifndef CLIENT_CLI_TABLE_ENCODING_H
#define CLIENT_CLI_TABLE_ENCODING_H

#include "client/cli/table/buffer.h"
#include "client/cli/table/input.h"

#define BYTE_ORDER_MARK "\ufeff"

/* The name of the UTF-16 or UTF-32 that the input starts in, or NULL. */
const char *encoding_detect_wide(const struct input *input);

/* Returns NULL, and says why, if the system lacks that encoding. */
struct decoder *encoding_decoder(const char *name);

/* Adds text that is UTF-8, or else Latin-1 as Windows extends it. Returns false for the latter. */
bool encoding_add_narrow(struct buffer *buffer, const char *text, size_t size);

/* Adds a Unicode character, or U+FFFD if there is none of that number. */
void encoding_add_character(struct buffer *buffer, uint32_t code);

#endif
