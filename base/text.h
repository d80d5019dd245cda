/* Validation of UTF-8. protobuf-c lets any bytes pass as a string, where other languages' protobuf
 * does not. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

bool text_is_utf8(const char *text);
bool text_run_is_utf8(const char *text, size_t size);

/* Whether the text is all UTF-8 without control characters. */
bool text_is_plain(const char *text);

/* Overwrites with '?' each byte that keeps the text from being plain. */
void text_make_plain(char *text);

#endif
