#include "daemon/index/inverted/corpus.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/resources.h"

const char *corpus_content_name(enum corpus_content content)
{
    static const char *const names[CORPUS_CONTENTS] = {"integers", "tokens", "text"};
    return names[content];
}

bool corpus_type_check(const struct corpus_type *type, struct error *error)
{
    if (type->content != CORPUS_OF_INTEGERS && type->columns != 1)
        return FAIL(error, ERROR_INVALID, "an index of %s has 1 dimension, not %u",
                    corpus_content_name(type->content), type->columns);
    if (type->content != CORPUS_OF_TEXT)
        return type->gram == 0 || FAIL(error, ERROR_INVALID, "only text has n-grams");
    return (type->gram >= MIN_GRAM && type->gram <= MAX_GRAM) ||
           FAIL(error, ERROR_INVALID, "an n-gram has %d to %d characters, not %u", MIN_GRAM,
                MAX_GRAM, type->gram);
}

bool corpus_add_line(const struct corpus_type *type, struct ragged *lines, struct string line,
                     struct error *error)
{
    if (type->content == CORPUS_OF_TEXT && line.size > MAX_TEXT)
        return FAIL(error, ERROR_LIMIT, "the text has %zu bytes, above the limit of %d", line.size,
                    MAX_TEXT);
    size_t start = ragged_size(lines), size;
    if (!ragged_make_room(lines, (size_t)lines->count + 1, start + MAX_GROWTH * line.size))
        return error_no_memory(error);
    if (!normalise(line, type->ignore_case, lines->bytes + start, &size))
        return FAIL(error, ERROR_INVALID, "the text is not UTF-8");
    lines->starts[++lines->count] = start + size;
    return true;
}

struct corpus_shape corpus_measure(struct corpus_shape shape)
{
    size_t *sizes = shape.part_size;
    shape.blocks = shape.rows == 0 ? 1 : (shape.rows - 1) / POSTING_BLOCK + 1;
    sizes[CORPUS_DIRECTORY] = ((size_t)shape.blocks * shape.type.columns + 1) * sizeof(uint32_t);
    sizes[CORPUS_VALUES] = shape.keywords * sizeof(int64_t);
    sizes[CORPUS_STARTS] = ((size_t)shape.keywords + 1) * sizeof(uint32_t);
    sizes[CORPUS_POSTINGS] = shape.postings * sizeof(uint16_t);
    sizes[CORPUS_PRIORS] = shape.multivalued ? shape.postings * sizeof(uint32_t) : 0;
    shape.size = 0;
    for (int part = 0; part < CORPUS_PARTS; part++)
        shape.size += sizes[part];

    size_t runs = (size_t)shape.terms + (shape.type.content == CORPUS_OF_TEXT ? shape.rows : 0);
    shape.host_size = shape.size + runs * sizeof(uint64_t) + shape.term_bytes + shape.line_bytes +
                      lexicon_table_size(shape.terms);
    return shape;
}

/* The arrays are in whole pages, so that a CPU device can use them where they lie. */
struct corpus *corpus_allocate(const struct corpus_shape *shape)
{
    struct corpus *corpus = calloc(1, sizeof *corpus);
    if (corpus == NULL)
        return NULL;
    corpus->shape = *shape;
    for (int part = 0; part < CORPUS_PARTS; part++) {
        size_t size = shape->part_size[part];
        if (size > 0 && (corpus->parts[part] = pages_allocate(size)) == NULL) {
            corpus_destroy(corpus);
            return NULL;
        }
    }
    return corpus;
}

static void measure_columns(struct corpus *corpus, size_t block)
{
    const uint32_t *starts = corpus->parts[CORPUS_STARTS];
    uint32_t total = 0;
    for (size_t column = 0; column < corpus->shape.type.columns; column++) {
        uint32_t first = corpus_first_keyword(corpus, block, column);
        uint32_t end = corpus_first_keyword(corpus, block, column + 1), longest = 0;
        for (uint32_t keyword = first; keyword < end; keyword++)
            longest = MAX(longest, starts[keyword + 1] - starts[keyword]);
        uint32_t postings = starts[end] - starts[first];
        struct column_size *sum = &corpus->in_all.columns[column],
                           *most = &corpus->in_a_block.columns[column];
        *sum = (struct column_size){sum->postings + postings, sum->per_value + longest};
        *most = (struct column_size){MAX(most->postings, postings), MAX(most->per_value, longest)};
        total += postings;
    }
    corpus->in_all.total += total;
    corpus->in_a_block.total = MAX(corpus->in_a_block.total, total);
}

static bool link_priors(struct corpus *corpus)
{
    const uint16_t *postings = corpus->parts[CORPUS_POSTINGS];
    uint32_t *priors = corpus->parts[CORPUS_PRIORS];
    /* What an earlier block leaves here comes before any of the next one's lists. */
    uint32_t *latest = calloc(POSTING_BLOCK, sizeof *latest);
    if (latest == NULL)
        return false;
    for (uint32_t at = 0; at < corpus->shape.postings; at++) {
        priors[at] = latest[postings[at]];
        latest[postings[at]] = at + 1;
    }
    free(latest);
    return true;
}

bool corpus_complete(struct corpus *corpus, struct error *error)
{
    for (size_t block = 0; block < corpus->shape.blocks; block++)
        measure_columns(corpus, block);
    for (size_t row = 0; row < corpus->lines.count; row++) {
        uint32_t size = (uint32_t)ragged_at(&corpus->lines, row).size;
        corpus->longest_line = MAX(corpus->longest_line, size);
        corpus->line_counts[size]++;
    }
    return ((corpus->lexicon.table != NULL || lexicon_index(&corpus->lexicon)) &&
            (!corpus->shape.multivalued || link_priors(corpus))) ||
           error_no_memory(error);
}

void corpus_destroy(struct corpus *corpus)
{
    if (corpus == NULL)
        return;
    for (int part = 0; part < CORPUS_PARTS; part++)
        free(corpus->parts[part]);
    lexicon_clear(&corpus->lexicon);
    ragged_clear(&corpus->lines);
    free(corpus);
}
