/* Text in other encodings as UTF-8, by iconv. */
#ifndef CLIENT_FORMATS_ENCODING_H
#define CLIENT_FORMATS_ENCODING_H

#include "client/formats/buffer.h"
#include "client/formats/input.h"

#define BYTE_ORDER_MARK "\ufeff"

/* Worded to follow the text that it is about. */
#define NOT_UTF8 "is not UTF-8; name the file's encoding, as in --encoding windows-1252"

/* Makes the input UTF-8, from the encoding that its byte-order mark names, or else `name`. With
 * neither it is left as it is, so that bytes which nobody uses need not be valid. */
bool encoding_decode(struct input *input, const char *name);

/* Replaces a short text by its UTF-8. Returns false, and leaves it, if it is not of that encoding.
 */
bool encoding_convert(const char *name, struct buffer *text);

#endif
