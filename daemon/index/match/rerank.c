#include "daemon/index/match/rerank.h"

#include <stdlib.h>
#include <sys/param.h>

struct spelling {
    uint32_t length;
    uint32_t characters[MAX_TEXT];
};

/* Its bytes as one number, which serves as well as its code point. */
static uint32_t take_character(struct string line, size_t *at)
{
    uint32_t character = 0;
    do
        character = character << 8 | (unsigned char)line.bytes[(*at)++];
    while (*at < line.size && !starts_character(line.bytes[*at]));
    return character;
}

/* The fewest characters to insert, delete or replace. */
static uint32_t edit_distance(const struct spelling *spelling, struct string line)
{
    /* From the line so far to each prefix of the spelling. */
    uint32_t distances[MAX_TEXT + 1];
    for (uint32_t i = 0; i <= spelling->length; i++)
        distances[i] = i;
    for (size_t at = 0; at < line.size;) {
        uint32_t character = take_character(line, &at), diagonal = distances[0]++;
        for (uint32_t i = 0; i < spelling->length; i++) {
            uint32_t aligned = diagonal + (spelling->characters[i] != character);
            diagonal = distances[i + 1];
            distances[i + 1] = MIN(aligned, MIN(distances[i], diagonal) + 1);
        }
    }
    return distances[spelling->length];
}

static int compare(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

uint32_t rerank(const struct corpus *corpus, struct string query, struct candidate *candidates,
                uint32_t count, uint32_t wanted)
{
    struct spelling spelling;
    spelling.length = 0;
    for (size_t at = 0; at < query.size;)
        spelling.characters[spelling.length++] = take_character(query, &at);
    for (struct candidate *one = candidates; one < candidates + count; one++)
        one->distance = edit_distance(&spelling, ragged_at(&corpus->lines, one->id));

    /* Any other line lacks so many of the query's n-grams, and one edit spoils at most n. */
    uint32_t gram = corpus->shape.genre.gram, grams = spelling.length + gram - 1;
    uint32_t lacking = grams - (count < wanted ? 0 : MIN(candidates[count - 1].score, grams));
    qsort(candidates, count, sizeof *candidates, compare);
    return count == corpus->shape.rows ? UINT32_MAX : howmany(lacking, gram);
}
