/* Reranks a match's candidates by their edit distance from the query. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/index/inverted/corpus.h"

/* The table of distances goes by stripes of this many of the query's characters, a bit for each. */
#define STRIPE 64
#define SLOTS 128 /* of a stripe's hash table */
/* Fetching and sorting a candidate takes about this many steps. */
#define STEPS_EACH 32

/* A hash table of where each character stands. An empty slot has no bits. */
struct stripe {
    uint32_t characters[SLOTS];
    uint64_t bits[SLOTS];
};

struct pattern {
    uint32_t length;
    struct stripe stripes[MAX_NORMAL_TEXT / STRIPE];
};

/* Returns a character's bytes as one number, which serves as well as its code point. */
static uint32_t take_character(struct string line, size_t *at)
{
    uint32_t character = 0;
    do
        character = character << 8 | (unsigned char)line.bytes[(*at)++];
    while (*at < line.size && !starts_character(line.bytes[*at]));
    return character;
}

static size_t find_slot(const struct stripe *stripe, uint32_t character)
{
    size_t slot = character % (SLOTS - 1);
    while (stripe->bits[slot] != 0 && stripe->characters[slot] != character)
        slot = (slot + 1) % SLOTS;
    return slot;
}

static void pattern_init(struct pattern *pattern, struct string query)
{
    pattern->length = 0;
    for (size_t at = 0; at < query.size; pattern->length++) {
        struct stripe *stripe = &pattern->stripes[pattern->length / STRIPE];
        if (pattern->length % STRIPE == 0)
            memset(stripe->bits, 0, sizeof stripe->bits);
        uint32_t character = take_character(query, &at);
        size_t slot = find_slot(stripe, character);
        stripe->characters[slot] = character;
        stripe->bits[slot] |= UINT64_C(1) << pattern->length % STRIPE;
    }
}

/* Myers's bit vectors. Neighbouring cells differ by at most 1, so a column of the stripe is two
 * words: the cells that rise from the one above, and those that fall. `slopes` has the differences
 * along the row above the stripe, and gets those along its last. */
static void advance_stripe(const struct stripe *stripe, uint32_t height, const uint32_t *characters,
                           size_t length, int *slopes)
{
    uint64_t rising = UINT64_MAX, falling = 0;
    for (size_t i = 0; i < length; i++) {
        uint64_t same = stripe->bits[find_slot(stripe, characters[i])];
        uint64_t gains_above = slopes[i] > 0, loses_above = slopes[i] < 0;
        uint64_t seeds = same | loses_above;
        uint64_t level = (((seeds & rising) + rising) ^ rising) | seeds;
        uint64_t gains = falling | ~(level | rising), loses = rising & level;
        slopes[i] = (int)(gains >> (height - 1) & 1) - (int)(loses >> (height - 1) & 1);
        gains = gains << 1 | gains_above;
        rising = loses << 1 | loses_above | ~(same | falling | gains);
        falling = gains & (same | falling);
    }
}

/* The fewest characters to insert, delete or replace. */
static uint32_t edit_distance(const struct pattern *pattern, struct string line)
{
    uint32_t characters[MAX_NORMAL_TEXT];
    int slopes[MAX_NORMAL_TEXT], distance = (int)pattern->length;
    size_t length = 0;
    for (size_t at = 0; at < line.size; slopes[length++] = 1)
        characters[length] = take_character(line, &at);
    for (uint32_t top = 0; top < pattern->length; top += STRIPE)
        advance_stripe(&pattern->stripes[top / STRIPE], MIN(pattern->length - top, STRIPE),
                       characters, length, slopes);
    for (size_t i = 0; i < length; i++)
        distance += slopes[i];
    return (uint32_t)distance;
}

static int compare(const void *first, const void *second)
{
    const struct rerank_candidate *a = first, *b = second;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

uint32_t rerank(const struct corpus *corpus, struct string query,
                struct rerank_candidate *candidates, uint32_t count, uint32_t wanted)
{
    struct pattern pattern;
    pattern_init(&pattern, query);
    for (struct rerank_candidate *one = candidates; one < candidates + count; one++)
        one->distance = edit_distance(&pattern, ragged_at(&corpus->lines, one->id));

    /* Any other line lacks at least `lacking` of the query's n-grams, and one edit spoils at most
     * n. */
    uint32_t gram = corpus->shape.type.gram, grams = pattern.length + gram - 1;
    uint32_t lacking = grams - (count < wanted ? 0 : MIN(candidates[count - 1].score, grams));
    qsort(candidates, count, sizeof *candidates, compare);
    return count == corpus->shape.rows ? UINT32_MAX : howmany(lacking, gram);
}

uint64_t rerank_steps(const struct corpus *corpus, size_t query_size, uint32_t wanted)
{
    uint64_t bytes = 0, lines = 0;
    for (uint32_t size = corpus->longest_line + 1; size-- > 0 && lines < wanted;) {
        uint64_t more = MIN(corpus->line_counts[size], wanted - lines);
        bytes += more * size;
        lines += more;
    }
    return bytes * MAX(howmany(query_size, STRIPE), 1) + lines * STEPS_EACH;
}
