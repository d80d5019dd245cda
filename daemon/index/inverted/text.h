/* Text for matching: its normal form, and the terms that a line is cut into. */
#ifndef DAEMON_INDEX_INVERTED_TEXT_H
#define DAEMON_INDEX_INVERTED_TEXT_H

#include "daemon/index/inverted/strings.h"

/* ---- Normalisation: Unicode's NFC, perhaps with the case folded ---- */

/* The normal form has at most this many bytes for each of the text's. */
#define MAX_GROWTH 3

/* Writes the normal form and sets its size, in linear time. Returns false if the text is not UTF-8.
 * A character with more than 30 combining marks, which no language needs, stays as it is spelt. */
bool normalise(struct string text, bool fold_case, char *normal, size_t *size);

/* ---- Terms: a line's tokens, or its n-grams ----
 *
 * Each occurrence of a term in a line is a keyword of its own, the first, the second and so on. So
 * two lines share a term as often as the one with fewer of it has it. */

/* Characters in an n-gram. */
#define MIN_GRAM 2
#define MAX_GRAM 8
/* Bytes in a line that is cut into n-grams: as it is given, and in normal form. Its edit distances
 * take the square of that in time. */
#define MAX_TEXT 4096
#define MAX_NORMAL_TEXT ((size_t)MAX_GROWTH * MAX_TEXT)

static inline bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

struct term_iterator {
    uint32_t gram;
    const char *next, *end;
    char padded[MAX_NORMAL_TEXT + (size_t)2 * MAX_GRAM];
};

/* Wherever `gram` is 0, the terms are tokens, separated by ASCII white space. A line is one
 * that corpus_add_line() has made. */

size_t terms_count(uint32_t gram, struct string line);

/* The line is borrowed. */
void term_iterator_init(struct term_iterator *iterator, uint32_t gram, struct string line);
bool term_iterator_next(struct term_iterator *iterator, struct string *term);

/* Turns the numbers of one line's terms into the values of its keywords, in another order. */
void terms_to_values(int64_t *numbers, size_t count);

static inline uint32_t term_of_value(int64_t value)
{
    return (uint32_t)value;
}

#endif
