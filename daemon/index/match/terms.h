/* Cuts a line into terms: its tokens, or its n-grams.
 *
 * Each occurrence of a term in a line is a keyword of its own, the first, the second and so on. So
 * two lines share a term as often as the one with fewer of it has it. */
#ifndef DAEMON_INDEX_MATCH_TERMS_H
#define DAEMON_INDEX_MATCH_TERMS_H

#include "daemon/index/match/normalise.h"

/* Characters in an n-gram. */
#define LEAST_GRAM 2
#define MAX_GRAM 8
/* Bytes in a line that is cut into those: as it is given, and in normal form. Its edit distances
 * take the square of that in time. */
#define MAX_TEXT 4096
#define MAX_NORMAL_TEXT ((size_t)MAX_GROWTH * MAX_TEXT)

static inline bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

struct cutter {
    uint32_t gram;
    const char *next, *end;
    char padded[MAX_NORMAL_TEXT + (size_t)2 * MAX_GRAM];
};

/* Wherever `gram` is 0, the terms are tokens, which ASCII's white space parts. A line is one
 * that genre_add_line() has made. */

size_t terms_count(uint32_t gram, struct string line);

/* The line is borrowed. */
void cutter_init(struct cutter *cutter, uint32_t gram, struct string line);
bool cutter_next(struct cutter *cutter, struct string *term);

/* Turns the numbers of one line's terms into the values of its keywords, in another order. */
void terms_to_values(int64_t *numbers, size_t count);

static inline uint32_t term_of_value(int64_t value)
{
    return (uint32_t)value;
}

#endif
