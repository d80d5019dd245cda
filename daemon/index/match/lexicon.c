#include "daemon/index/match/lexicon.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static bool is_same(struct string a, struct string b)
{
    return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

/* Where the term is, or else would go. */
static uint32_t *place_of(const struct lexicon *lexicon, struct string term)
{
    for (size_t at = XXH3_64bits(term.bytes, term.size);; at++) {
        uint32_t *place = &lexicon->table[at & lexicon->mask];
        if (*place == NO_TERM || is_same(ragged_at(&lexicon->terms, *place), term))
            return place;
    }
}

static bool is_crowded(size_t terms, size_t places)
{
    return 2 * terms >= places;
}

bool lexicon_index(struct lexicon *lexicon)
{
    size_t places = 2;
    while (is_crowded(lexicon->terms.count, places))
        places *= 2;
    free(lexicon->table);
    lexicon->table = malloc(places * sizeof *lexicon->table);
    if (lexicon->table == NULL)
        return false;
    lexicon->mask = places - 1;
    memset(lexicon->table, 0xff, places * sizeof *lexicon->table);
    for (uint32_t number = 0; number < lexicon->terms.count; number++)
        *place_of(lexicon, ragged_at(&lexicon->terms, number)) = number;
    return true;
}

uint32_t lexicon_find(const struct lexicon *lexicon, struct string term)
{
    return *place_of(lexicon, term);
}

uint32_t lexicon_add(struct lexicon *lexicon, struct string term)
{
    uint32_t *place = place_of(lexicon, term);
    if (*place != NO_TERM)
        return *place;
    uint32_t number = lexicon->terms.count;
    char *bytes = ragged_add(&lexicon->terms, term.size);
    if (bytes == NULL)
        return NO_TERM;
    memcpy(bytes, term.bytes, term.size);
    *place = number;
    bool is_sound = !is_crowded(lexicon->terms.count, lexicon->mask + 1) || lexicon_index(lexicon);
    return is_sound ? number : NO_TERM;
}

void lexicon_clear(struct lexicon *lexicon)
{
    ragged_clear(&lexicon->terms);
    free(lexicon->table);
    *lexicon = (struct lexicon){0};
}
