/* Containers of strings: a ragged array, and a lexicon that numbers distinct terms. */
#ifndef DAEMON_INDEX_INVERTED_STRINGS_H
#define DAEMON_INDEX_INVERTED_STRINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Borrowed, and not ended by a NUL. */
struct string {
    const char *bytes;
    size_t size;
};

/* Runs of bytes of any lengths, end to end. Zeroed is empty, and has no arrays until room is
 * made. */
struct ragged {
    uint32_t count;
    uint64_t *starts; /* [run], and then the end */
    char *bytes;
    size_t start_capacity, byte_capacity;
};

static inline uint64_t ragged_size(const struct ragged *ragged)
{
    return ragged->starts != NULL ? ragged->starts[ragged->count] : 0;
}

static inline struct string ragged_at(const struct ragged *ragged, size_t run)
{
    return (struct string){ragged->bytes + ragged->starts[run],
                           ragged->starts[run + 1] - ragged->starts[run]};
}

/* Makes room for that many runs and bytes in all. Returns false if memory is short. */
bool ragged_make_room(struct ragged *ragged, size_t runs, size_t bytes);

/* Returns where the new run's bytes go, or NULL if memory is short. */
void *ragged_add(struct ragged *ragged, size_t size);

/* Frees the spare capacity. */
void ragged_trim(struct ragged *ragged);

void ragged_clear(struct ragged *ragged);

#define NO_TERM UINT32_MAX

/* Gives each distinct term a number, in the order that they came. Zeroed is empty. */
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

/* These need the table. They return the term's number; or NO_TERM if it has none, or memory is
 * short. */
uint32_t lexicon_find(const struct lexicon *lexicon, struct string term);
uint32_t lexicon_add(struct lexicon *lexicon, struct string term);

void lexicon_clear(struct lexicon *lexicon);

#endif
