/* protobuf-c lets any bytes pass as a string; other languages' protobuf does not. */
#ifndef PROTO_TEXT_H
#define PROTO_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* The length in bytes of the first character, or 0 if it is a control character or bad UTF-8. */
size_t text_character(const char *text);

/* Whether it is all UTF-8 without control characters. */
bool text_is_plain(const char *text);

/* Overwrites with '?' each byte that keeps it from being so. */
void text_make_plain(char *text);

#endif
