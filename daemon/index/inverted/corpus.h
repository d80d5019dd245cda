/* The inverted index that answers matches, as it lies in memory. Immutable once built.
 * kernels/layout.h describes the arrays that a device holds. */
#ifndef DAEMON_INDEX_INVERTED_CORPUS_H
#define DAEMON_INDEX_INVERTED_CORPUS_H

#include "daemon/index/inverted/strings.h"
#include "daemon/index/inverted/text.h"
#include "daemon/index/space.h"

#define MAX_POSTINGS 4000000000U

/* What the rows were given as, in the order of the wire's types. */
enum corpus_content {
    CORPUS_OF_INTEGERS,
    CORPUS_OF_TOKENS,
    CORPUS_OF_TEXT,
    CORPUS_CONTENTS,
};

struct corpus_type {
    enum corpus_content content;
    uint32_t columns; /* 1, unless it is of integers */
    uint32_t gram;    /* 0, unless it is of text */
    bool ignore_case; /* of tokens or text */
};

enum corpus_part {
    CORPUS_DIRECTORY,
    CORPUS_VALUES,
    CORPUS_STARTS,
    CORPUS_POSTINGS,
    CORPUS_PRIORS, /* empty unless it is multivalued; they follow from the others */
    CORPUS_PARTS,
};

struct corpus_shape {
    struct corpus_type type;
    bool multivalued; /* one item may span several of a row's keywords; never so for a line's */
    uint32_t rows, postings;
    uint32_t keywords; /* the distinct ones of each block, added up */
    uint32_t terms;
    uint64_t term_bytes, line_bytes;

    /* corpus_measure() sets the rest. */
    uint32_t blocks; /* never 0 */
    size_t part_size[CORPUS_PARTS];
    size_t size, host_size; /* of all parts; and with what only the host keeps */
};

/* How many postings there are, at most. */
struct posting_counts {
    uint32_t total;
    struct column_size {
        uint32_t postings;
        uint32_t per_value;
    } columns[MAX_DIMENSIONS];
};

struct corpus {
    struct corpus_shape shape;
    void *parts[CORPUS_PARTS];
    struct lexicon lexicon; /* for tokens and text */
    struct ragged lines;    /* for text */

    /* These bound what a query costs. */
    uint32_t longest_line, line_counts[MAX_NORMAL_TEXT + 1]; /* by their bytes */
    struct posting_counts in_all, in_a_block;
};

const char *corpus_content_name(enum corpus_content content);

/* Whether an index can have this type. */
bool corpus_type_check(const struct corpus_type *type, struct error *error);

/* Checks a row or a query of tokens or text, and adds its normal form to `lines`. */
bool corpus_add_line(const struct corpus_type *type, struct ragged *lines, struct string line,
                     struct error *error);

struct corpus_shape corpus_measure(struct corpus_shape shape);

static inline uint32_t corpus_block_rows(const struct corpus_shape *shape, size_t block)
{
    uint32_t rest = shape->rows - (uint32_t)block * POSTING_BLOCK;
    return rest < POSTING_BLOCK ? rest : POSTING_BLOCK;
}

/* Where a block's keywords of that column start. Those of the next column follow. */
static inline uint32_t corpus_first_keyword(const struct corpus *corpus, size_t block,
                                            size_t column)
{
    const uint32_t *directory = corpus->parts[CORPUS_DIRECTORY];
    return directory[block * corpus->shape.type.columns + column];
}

/* Returns a corpus whose parts are not yet filled, and that has no terms or lines; or NULL. */
struct corpus *corpus_allocate(const struct corpus_shape *shape);

/* Derives whatever is not stored, once the rest is there. */
bool corpus_complete(struct corpus *corpus, struct error *error);

/* NULL is ignored. */
void corpus_destroy(struct corpus *corpus);

/* ---- Reranking ----
 *
 * Puts the lines that share the most n-grams with a query in the order of their edit distances. */

struct rerank_candidate {
    uint32_t id, score;
    uint32_t distance;
};

/* The candidates are the `count` of `wanted` with the highest scores, in that order. This sets
 * their distances, and sorts them by that and then by id.
 *
 * Returns the least distance that any other line can have. Candidates below it are what a scan of
 * all lines would find first. */
uint32_t rerank(const struct corpus *corpus, struct string query,
                struct rerank_candidate *candidates, uint32_t count, uint32_t wanted);

/* The most work that rerank() can take, for a query of that many bytes. A step takes a few
 * nanoseconds. */
uint64_t rerank_steps(const struct corpus *corpus, size_t query_size, uint32_t wanted);

#endif
