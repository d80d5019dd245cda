/* Gives each distinct term a number, in the order that they came. */
#ifndef DAEMON_INDEX_MATCH_LEXICON_H
#define DAEMON_INDEX_MATCH_LEXICON_H

#include "daemon/index/match/ragged.h"

#define NO_TERM UINT32_MAX

/* Zeroed is empty. */
struct lexicon {
    struct ragged terms;
    uint32_t *table; /* of their numbers, by hash; NO_TERM where it is vacant */
    size_t mask;
};

/* The most bytes that the table takes, for that many terms. */
static inline uint64_t lexicon_table_size(uint64_t terms)
{
    return 4 * (terms + 1) * sizeof(uint32_t);
}

/* Makes the table for the terms that it has. Returns false if memory is short. */
bool lexicon_index(struct lexicon *lexicon);

/* After that, these return the term's number; or NO_TERM if it has none, or memory is short. */
uint32_t lexicon_find(const struct lexicon *lexicon, struct string term);
uint32_t lexicon_add(struct lexicon *lexicon, struct string term);

void lexicon_clear(struct lexicon *lexicon);

#endif
