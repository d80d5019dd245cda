#include <string.h>

#include "base/pool.h"
#include "base/text.h"
#include "daemon/store/audit.h"
#include "daemon/store/disk.h"

/* Whether they cut a whole of that size into so many runs. */
static bool is_partition(const uint32_t *starts, size_t runs, uint32_t whole)
{
    for (size_t run = 0; run < runs; run++) {
        if (starts[run] > starts[run + 1])
            return false;
    }
    return starts[0] == 0 && starts[runs] == whole;
}

static bool is_whole(const struct ragged *ragged, uint64_t size)
{
    for (size_t run = 0; run < ragged->count; run++) {
        if (ragged->starts[run] > ragged->starts[run + 1])
            return false;
    }
    return ragged->starts[0] == 0 && ragged_size(ragged) == size;
}

static bool check_lines(const struct ragged *lines, struct error *error)
{
    for (size_t row = 0; row < lines->count; row++) {
        struct string line = ragged_at(lines, row);
        if (line.size > MAX_NORMAL_TEXT || !text_run_is_utf8(line.bytes, line.size))
            return DAMAGED(error, "row %zu is not valid text", row);
    }
    return true;
}

/* Of each row of a block: the position after its latest posting, or 0. */
typedef uint32_t sightings[POSTING_BLOCK];

/* Of the keywords from `first` up to `end`, which are those of a column. */
static bool check_column(const struct corpus *corpus, uint32_t first, uint32_t end, uint32_t rows,
                         sightings seen, struct error *error)
{
    const int64_t *values = corpus->parts[CORPUS_VALUES];
    const uint32_t *starts = corpus->parts[CORPUS_STARTS];
    const uint16_t *postings = corpus->parts[CORPUS_POSTINGS];
    for (uint32_t keyword = first; keyword < end; keyword++) {
        if (keyword > first && values[keyword - 1] >= values[keyword])
            return DAMAGED(error, "keyword %u is out of order", keyword);
        /* The earliest posting that one item can span with these. */
        uint32_t reach = starts[corpus->shape.type.content == CORPUS_OF_INTEGERS ? first : keyword];
        for (uint32_t at = starts[keyword]; at < starts[keyword + 1]; at++) {
            if (postings[at] >= rows)
                return DAMAGED(error, "posting %u has no row", at);
            if (seen[postings[at]] > reach && !corpus->shape.multivalued)
                return DAMAGED(error, "posting %u gives its row a second value", at);
            seen[postings[at]] = at + 1;
        }
    }
    return true;
}

static bool check_segment(const void *context, size_t block, void *seen, struct error *error)
{
    const struct corpus *corpus = context;
    memset(seen, 0, sizeof(sightings));
    bool ok = true;
    for (size_t column = 0; ok && column < corpus->shape.type.columns; column++)
        ok = check_column(corpus, corpus_first_keyword(corpus, block, column),
                          corpus_first_keyword(corpus, block, column + 1),
                          corpus_block_rows(&corpus->shape, block), seen, error);
    return ok;
}

bool audit_corpus(const struct corpus *corpus, unsigned threads, const atomic_bool *cancel,
                  struct error *error)
{
    const struct corpus_shape *shape = &corpus->shape;
    if (!is_partition(corpus->parts[CORPUS_DIRECTORY], (size_t)shape->blocks * shape->type.columns,
                      shape->keywords) ||
        !is_partition(corpus->parts[CORPUS_STARTS], shape->keywords, shape->postings))
        return DAMAGED(error, "its lists overlap, or leave gaps");
    if (!is_whole(&corpus->lexicon.terms, shape->term_bytes) ||
        !is_whole(&corpus->lines, shape->line_bytes))
        return DAMAGED(error, "its terms or lines overlap, or leave gaps");
    const struct parallel_loop blocks = {check_segment, corpus, shape->blocks, sizeof(sightings),
                                         cancel};
    return check_lines(&corpus->lines, error) && parallel_for(&blocks, threads, error);
}
