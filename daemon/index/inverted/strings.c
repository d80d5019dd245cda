#include "daemon/index/inverted/strings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* ---- Ragged arrays ---- */

static bool resize_starts(struct ragged *ragged, size_t capacity)
{
    uint64_t *starts = realloc(ragged->starts, capacity * sizeof *starts);
    if (starts == NULL)
        return false;
    starts[0] = 0;
    ragged->starts = starts;
    ragged->start_capacity = capacity;
    return true;
}

static bool resize_bytes(struct ragged *ragged, size_t capacity)
{
    char *bytes = realloc(ragged->bytes, capacity);
    if (bytes == NULL)
        return false;
    ragged->bytes = bytes;
    ragged->byte_capacity = capacity;
    return true;
}

static size_t grown(size_t capacity, size_t needed)
{
    return MAX(needed, capacity + capacity / 2);
}

bool ragged_make_room(struct ragged *ragged, size_t runs, size_t bytes)
{
    return (runs < ragged->start_capacity ||
            resize_starts(ragged, grown(ragged->start_capacity, runs + 1))) &&
           (bytes < ragged->byte_capacity ||
            resize_bytes(ragged, grown(ragged->byte_capacity, bytes + 1)));
}

void *ragged_add(struct ragged *ragged, size_t size)
{
    uint64_t start = ragged_size(ragged);
    if (!ragged_make_room(ragged, (size_t)ragged->count + 1, start + size))
        return NULL;
    ragged->starts[++ragged->count] = start + size;
    return ragged->bytes + start;
}

void ragged_trim(struct ragged *ragged)
{
    resize_bytes(ragged, ragged_size(ragged) + 1);
    resize_starts(ragged, (size_t)ragged->count + 1);
}

void ragged_clear(struct ragged *ragged)
{
    free(ragged->starts);
    free(ragged->bytes);
    *ragged = (struct ragged){0};
}

/* ---- Lexicons ---- */

static bool is_same(struct string a, struct string b)
{
    return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

/* Where the term is, or else would go. */
static uint32_t *find_slot(const struct lexicon *lexicon, struct string term)
{
    for (size_t at = XXH3_64bits(term.bytes, term.size);; at++) {
        uint32_t *slot = &lexicon->table[at & lexicon->mask];
        if (*slot == NO_TERM || is_same(ragged_at(&lexicon->terms, *slot), term))
            return slot;
    }
}

static bool is_crowded(size_t terms, size_t slots)
{
    return 2 * terms >= slots;
}

bool lexicon_index(struct lexicon *lexicon)
{
    size_t slots = 2;
    while (is_crowded(lexicon->terms.count, slots))
        slots *= 2;
    free(lexicon->table);
    lexicon->table = malloc(slots * sizeof *lexicon->table);
    if (lexicon->table == NULL)
        return false;
    lexicon->mask = slots - 1;
    memset(lexicon->table, 0xff, slots * sizeof *lexicon->table);
    for (uint32_t number = 0; number < lexicon->terms.count; number++)
        *find_slot(lexicon, ragged_at(&lexicon->terms, number)) = number;
    return true;
}

uint32_t lexicon_find(const struct lexicon *lexicon, struct string term)
{
    return *find_slot(lexicon, term);
}

uint32_t lexicon_add(struct lexicon *lexicon, struct string term)
{
    uint32_t *slot = find_slot(lexicon, term);
    if (*slot != NO_TERM)
        return *slot;
    uint32_t number = lexicon->terms.count;
    char *bytes = ragged_add(&lexicon->terms, term.size);
    if (bytes == NULL)
        return NO_TERM;
    memcpy(bytes, term.bytes, term.size);
    *slot = number;
    bool ok = !is_crowded(lexicon->terms.count, lexicon->mask + 1) || lexicon_index(lexicon);
    return ok ? number : NO_TERM;
}

void lexicon_clear(struct lexicon *lexicon)
{
    ragged_clear(&lexicon->terms);
    free(lexicon->table);
    *lexicon = (struct lexicon){0};
}
