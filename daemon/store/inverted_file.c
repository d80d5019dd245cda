/* An inverted index in a file: its header fields, its arrays, and their validation. */
#include <string.h>

#include "base/pool.h"
#include "base/text.h"
#include "daemon/store/format.h"

_Static_assert(POSTING_BLOCK == 32768,
               "stored files have this: another size needs another version of the format");

/* ---- The header ---- */

static const uint32_t content_codes[CORPUS_CONTENTS] = {
    [CORPUS_OF_INTEGERS] = 3, [CORPUS_OF_TOKENS] = 4, [CORPUS_OF_TEXT] = 5};

static unsigned encode(struct file_header *header, const struct dataset *dataset)
{
    const struct corpus_shape *shape = &dataset->corpus->shape;
    header->entries = shape->postings;
    header->dimensions = shape->type.columns;
    header->type = content_codes[shape->type.content];
    header->gram = shape->type.gram;
    header->keywords = shape->keywords;
    header->terms = shape->terms;
    header->term_bytes = shape->term_bytes;
    header->line_bytes = shape->line_bytes;
    return shape->multivalued * MULTIVALUED | shape->type.ignore_case * IGNORES_CASE;
}

static bool decode_type(const struct file_header *header, struct corpus_type *type,
                        struct error *error)
{
    *type = (struct corpus_type){0, header->dimensions, header->gram, header->flags & IGNORES_CASE};
    while (type->content < CORPUS_CONTENTS && content_codes[type->content] != header->type)
        type->content++;
    if (type->content == CORPUS_CONTENTS)
        return needs_newer_knnd(error, "type of row", header->type);
    struct error reason;
    return header_check_dimensions(header, error) &&
           (corpus_type_check(type, &reason) || DAMAGED(error, "%s", reason.message));
}

static bool decode(int fd, const struct file_header *header, struct index_header *decoded,
                   struct dataset *dataset, struct error *error)
{
    struct corpus_type type;
    if (!decode_type(header, &type, error))
        return false;
    uint64_t size = header->content_size;
    bool has_terms = type.content != CORPUS_OF_INTEGERS, has_lines = type.content == CORPUS_OF_TEXT;
    if (header->rows > MAX_ROWS || header->entries > MAX_POSTINGS ||
        header->keywords > header->entries || header->terms > header->keywords * has_terms ||
        header->term_bytes > size * has_terms || header->line_bytes > size * has_lines)
        return DAMAGED(error, "its counts of rows, postings, keywords and terms do not agree");
    decoded->shape = dataset_shape_of_corpus(corpus_measure((struct corpus_shape){
        .type = type,
        .multivalued = header->flags & MULTIVALUED,
        .rows = (uint32_t)header->rows,
        .postings = (uint32_t)header->entries,
        .keywords = (uint32_t)header->keywords,
        .terms = (uint32_t)header->terms,
        .term_bytes = header->term_bytes,
        .line_bytes = header->line_bytes,
    }));
    return metadata_read(fd, header, type.columns, dataset, error);
}

/* ---- The arrays ---- */

static void append_ragged(struct sections *sections, size_t runs, size_t bytes,
                          const struct ragged *ragged)
{
    sections_append(sections, (runs + 1) * sizeof *ragged->starts, ragged->starts);
    sections_append(sections, bytes, ragged->bytes);
}

static void list_sections(struct sections *sections, const struct dataset_shape *whole,
                          const struct dataset *dataset)
{
    static const struct corpus unallocated;
    const struct corpus *corpus = dataset->corpus != NULL ? dataset->corpus : &unallocated;
    const struct corpus_shape *shape = &whole->corpus;
    for (enum corpus_part part = 0; part < CORPUS_PRIORS; part++)
        sections_append(sections, shape->part_size[part], corpus->parts[part]);
    if (shape->type.content != CORPUS_OF_INTEGERS)
        append_ragged(sections, shape->terms, shape->term_bytes, &corpus->lexicon.terms);
    if (shape->type.content == CORPUS_OF_TEXT)
        append_ragged(sections, shape->rows, shape->line_bytes, &corpus->lines);
}

static bool allocate(const struct index_header *header, struct dataset *dataset)
{
    const struct corpus_shape *shape = &header->shape.corpus;
    struct corpus *corpus = dataset->corpus = corpus_allocate(shape);
    if (corpus == NULL)
        return false;
    corpus->lexicon.terms.count = shape->terms;
    corpus->lines.count = shape->type.content == CORPUS_OF_TEXT ? shape->rows : 0;
    return ragged_make_room(&corpus->lexicon.terms, shape->terms, shape->term_bytes) &&
           ragged_make_room(&corpus->lines, corpus->lines.count, shape->line_bytes);
}

/* ---- Validation ----
 *
 * It is not enough that every index is in range: a row that scored an item twice could overflow its
 * counter. */

/* Whether the starts cut `whole` items into `runs` runs. */
static bool is_partition(const uint32_t *starts, size_t runs, uint32_t whole)
{
    for (size_t run = 0; run < runs; run++) {
        if (starts[run] > starts[run + 1])
            return false;
    }
    return starts[0] == 0 && starts[runs] == whole;
}

static bool is_ragged_valid(const struct ragged *ragged, uint64_t size)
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

/* For each row of a block: the position after its latest posting, or 0. */
typedef uint32_t last_postings[POSTING_BLOCK];

/* Checks the keywords of one column, from `first` up to `end`. */
static bool check_column(const struct corpus *corpus, uint32_t first, uint32_t end, uint32_t rows,
                         last_postings seen, struct error *error)
{
    const int64_t *values = corpus->parts[CORPUS_VALUES];
    const uint32_t *starts = corpus->parts[CORPUS_STARTS];
    const uint16_t *postings = corpus->parts[CORPUS_POSTINGS];
    for (uint32_t keyword = first; keyword < end; keyword++) {
        if (keyword > first && values[keyword - 1] >= values[keyword])
            return DAMAGED(error, "keyword %u is out of order", keyword);
        /* The earliest posting that one item can span together with this keyword's. */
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

static bool check_block(const void *context, size_t block, void *seen, struct error *error)
{
    const struct corpus *corpus = context;
    memset(seen, 0, sizeof(last_postings));
    bool ok = true;
    for (size_t column = 0; ok && column < corpus->shape.type.columns; column++)
        ok = check_column(corpus, corpus_first_keyword(corpus, block, column),
                          corpus_first_keyword(corpus, block, column + 1),
                          corpus_block_rows(&corpus->shape, block), seen, error);
    return ok;
}

static bool validate(const struct index_header *header, struct dataset *dataset, unsigned threads,
                     const atomic_bool *cancel, struct error *error)
{
    struct corpus *corpus = dataset->corpus;
    const struct corpus_shape *shape = &header->shape.corpus;
    if (!is_partition(corpus->parts[CORPUS_DIRECTORY], (size_t)shape->blocks * shape->type.columns,
                      shape->keywords) ||
        !is_partition(corpus->parts[CORPUS_STARTS], shape->keywords, shape->postings))
        return DAMAGED(error, "its lists overlap, or leave gaps");
    if (!is_ragged_valid(&corpus->lexicon.terms, shape->term_bytes) ||
        !is_ragged_valid(&corpus->lines, shape->line_bytes))
        return DAMAGED(error, "its terms or lines overlap, or leave gaps");
    const struct parallel_loop blocks = {check_block, corpus, shape->blocks, sizeof(last_postings),
                                         cancel};
    return check_lines(&corpus->lines, error) && parallel_for(&blocks, threads, error) &&
           corpus_complete(corpus, error);
}

const struct file_kind inverted_file = {
    .index_kind = &inverted_kind,
    .code = 2,
    .flags = MULTIVALUED | IGNORES_CASE,
    .encode = encode,
    .decode = decode,
    .list_sections = list_sections,
    .allocate = allocate,
    .validate = validate,
};
