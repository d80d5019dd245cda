/* A growing table of valid rows: what an upload collects and a corpus is built from. */
#ifndef DAEMON_INDEX_INVERTED_RECORDS_H
#define DAEMON_INDEX_INVERTED_RECORDS_H

#include <stdatomic.h>

#include "daemon/index/inverted/corpus.h"

struct __attribute__((packed)) keyword {
    int64_t value;
    uint16_t column;
    uint16_t row; /* within its block */
};

/* Zero it, then set the type. */
struct records {
    struct corpus_type type;
    struct ragged rows; /* each is keywords, or a line in normal form */
    uint32_t postings;
    uint32_t in_block, max_in_block; /* postings in the last block, and the most in any */
    bool multivalued;
    uint32_t
        last_rows[MAX_DIMENSIONS]; /* how many rows there were when each column was last seen */
};

/* These add one row. An error names it, and leaves the table only fit to clear.
 *
 * The int64 values and uint32 columns need not be aligned. Without columns, the values are those of
 * the first `count` columns. */
bool records_add_integers(struct records *records, const void *values, const void *columns,
                          size_t count, struct error *error);
bool records_add_line(struct records *records, struct string line, struct error *error);

/* The smallest shape that the table's corpus can have. */
struct corpus_shape records_shape(const struct records *records);

/* The most memory that the build takes besides that shape, the table included. */
uint64_t records_build_size(const struct records *records, unsigned threads);

/* Builds on `threads` threads of its own; the corpus does not depend on how many. Setting `cancel`,
 * which may be NULL, makes it fail soon. The table is then only fit to clear. */
struct corpus *corpus_build(struct records *records, unsigned threads, const atomic_bool *cancel,
                            struct error *error);

void records_clear(struct records *records);

#endif
