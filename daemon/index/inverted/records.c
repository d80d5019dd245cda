#include "daemon/index/inverted/records.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/pool.h"
#include "daemon/index/points.h"

static bool check_rows(const struct records *records, struct error *error)
{
    return records->rows.count < MAX_ROWS ||
           FAIL(error, ERROR_LIMIT, "an index holds at most %u rows", MAX_ROWS);
}

/* Counts the postings of the row that was just added. */
static bool count_row(struct records *records, size_t postings, struct error *error)
{
    if (postings > MAX_POSTINGS - records->postings)
        return FAIL(error, ERROR_LIMIT, "a match index holds at most %u keywords", MAX_POSTINGS);
    if ((records->rows.count - 1) % POSTING_BLOCK == 0)
        records->in_block = 0;
    records->postings += (uint32_t)postings;
    records->in_block += (uint32_t)postings;
    records->max_in_block = MAX(records->max_in_block, records->in_block);
    return true;
}

bool records_add_integers(struct records *records, const void *values, const void *columns,
                          size_t count, struct error *error)
{
    if (!check_rows(records, error))
        return false;
    uint32_t row = records->rows.count;
    struct keyword *keywords = ragged_add(&records->rows, count * sizeof *keywords);
    if (keywords == NULL)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        int64_t value;
        uint32_t column = (uint32_t)i;
        memcpy(&value, (const char *)values + i * sizeof value, sizeof value);
        if (columns != NULL)
            memcpy(&column, (const char *)columns + i * sizeof column, sizeof column);
        if (column >= records->type.columns)
            return FAIL(error, ERROR_INVALID,
                        "row %u: the index has columns 0 to %u, so not column %u", row,
                        records->type.columns - 1, column);
        records->multivalued |= records->last_rows[column] == records->rows.count;
        records->last_rows[column] = records->rows.count;
        keywords[i] = (struct keyword){value, (uint16_t)column, (uint16_t)(row % POSTING_BLOCK)};
    }
    return count_row(records, count, error);
}

bool records_add_line(struct records *records, struct string line, struct error *error)
{
    if (!check_rows(records, error))
        return false;
    uint32_t row = records->rows.count;
    if (!corpus_add_line(&records->type, &records->rows, line, error))
        return FAIL_IN(error, "row %u", row);
    return count_row(records, terms_count(records->type.gram, ragged_at(&records->rows, row)),
                     error);
}

struct corpus_shape records_shape(const struct records *records)
{
    return corpus_measure((struct corpus_shape){
        .type = records->type,
        .multivalued = records->multivalued,
        .rows = records->rows.count,
        .postings = records->postings,
        .line_bytes = records->type.content == CORPUS_OF_TEXT ? ragged_size(&records->rows) : 0,
    });
}

uint64_t records_build_size(const struct records *records, unsigned threads)
{
    const struct corpus_shape least = records_shape(records);
    struct corpus_shape most = least;
    uint64_t starts = least.rows * sizeof(uint64_t);
    uint64_t size = starts + least.postings * sizeof(struct keyword);
    most.keywords = least.postings;
    if (least.type.content != CORPUS_OF_INTEGERS) {
        uint64_t lines = ragged_size(&records->rows);
        most.terms = least.postings;
        most.term_bytes =
            (lines + (uint64_t)least.rows * least.type.gram) * MAX(least.type.gram, 1);
        size += starts + lines;
    }
    uint64_t scratch = (uint64_t)MIN(threads, least.blocks) * records->max_in_block;
    return size + scratch * sizeof(struct keyword) + corpus_measure(most).host_size -
           least.host_size;
}

void records_clear(struct records *records)
{
    ragged_clear(&records->rows);
}

/* ---- Inversion: each block's keywords are sorted in place, into lists of rows ---- */

/* A keyword's first DIGITS bytes are its value and its column, the least significant first. */
#define DIGITS offsetof(struct keyword, row)
#define SIGN_DIGIT (sizeof(int64_t) - 1)

struct inversion {
    const struct records *records;
    struct corpus_shape shape;
    struct ragged *keywords; /* by row, until they are sorted */
    uint32_t *firsts;        /* [block]: how many distinct keywords it has, then precede it */
    struct corpus *corpus;

    /* For lines. */
    struct ragged line_keywords;
    struct lexicon *lexicon;
};

/* ---- Lines become keywords ---- */

static bool tokenise_line(const struct inversion *self, size_t row, int64_t *values)
{
    struct term_iterator iterator;
    size_t count = 0;
    term_iterator_init(&iterator, self->shape.type.gram, ragged_at(&self->records->rows, row));
    for (struct string term; term_iterator_next(&iterator, &term);) {
        if ((values[count++] = lexicon_add(self->lexicon, term)) == NO_TERM)
            return false;
    }
    terms_to_values(values, count);
    struct keyword *keywords = ragged_add(self->keywords, count * sizeof *keywords);
    for (size_t i = 0; keywords != NULL && i < count; i++)
        keywords[i] = (struct keyword){values[i], 0, (uint16_t)(row % POSTING_BLOCK)};
    return keywords != NULL;
}

static bool tokenise_block(const void *context, size_t block, void *values, struct error *error)
{
    const struct inversion *self = context;
    bool ok = true;
    for (size_t i = 0; ok && i < corpus_block_rows(&self->shape, block); i++)
        ok = tokenise_line(self, block * POSTING_BLOCK + i, values);
    return ok || error_no_memory(error);
}

/* ---- Sorting ---- */

struct keyword_block {
    struct keyword *keywords;
    uint32_t first, count; /* of the postings that they become */
};

static struct keyword_block keyword_block_at(const struct inversion *self, size_t block)
{
    const uint64_t *starts = self->keywords->starts + block * POSTING_BLOCK;
    size_t size = starts[corpus_block_rows(&self->shape, block)] - starts[0];
    return (struct keyword_block){(struct keyword *)(self->keywords->bytes + starts[0]),
                                  (uint32_t)(starts[0] / sizeof(struct keyword)),
                                  (uint32_t)(size / sizeof(struct keyword))};
}

static unsigned digit_of(const struct keyword *keyword, size_t digit)
{
    return ((const unsigned char *)keyword)[digit] ^ (digit == SIGN_DIGIT ? 0x80U : 0);
}

static void sort_by_digit(struct keyword *to, const struct keyword *from, size_t count,
                          size_t digit)
{
    uint32_t starts[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++)
        starts[digit_of(&from[i], digit) + 1]++;
    for (size_t i = 1; i <= UINT8_MAX; i++)
        starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[digit_of(&from[i], digit)]++] = from[i];
}

/* A radix sort keeps equal keywords in the order of their rows. Most digits never vary. */
static void radix_sort(struct keyword_block keys, struct keyword *spare)
{
    struct keyword *sorted = keys.keywords;
    __uint128_t varying = 0;
    for (size_t i = 1; i < keys.count; i++)
        varying |= (__uint128_t)(sorted[i].column ^ sorted[0].column) << 64 |
                   (uint64_t)(sorted[i].value ^ sorted[0].value);
    for (size_t digit = 0; digit < DIGITS; digit++) {
        if ((uint8_t)(varying >> 8 * digit) == 0)
            continue;
        struct keyword *unsorted = sorted;
        sort_by_digit(sorted = spare, unsorted, keys.count, digit);
        spare = unsorted;
    }
    if (sorted != keys.keywords)
        memcpy(keys.keywords, sorted, keys.count * sizeof *sorted);
}

static bool starts_list(struct keyword_block keys, size_t at)
{
    return at == 0 || memcmp(&keys.keywords[at - 1], &keys.keywords[at], DIGITS) != 0;
}

static bool sort_block(const void *context, size_t block, void *spare, struct error *error)
{
    (void)error;
    const struct inversion *self = context;
    struct keyword_block keys = keyword_block_at(self, block);
    radix_sort(keys, spare);
    uint32_t distinct = 0;
    for (size_t at = 0; at < keys.count; at++)
        distinct += starts_list(keys, at);
    self->firsts[block] = distinct;
    return true;
}

/* ---- Laying out ---- */

static bool lay_out_block(const void *context, size_t block, void *scratch, struct error *error)
{
    (void)scratch, (void)error;
    const struct inversion *self = context;
    void *const *parts = self->corpus->parts;
    uint32_t columns = self->shape.type.columns, keyword = self->firsts[block];
    uint32_t *directory = parts[CORPUS_DIRECTORY], *starts = parts[CORPUS_STARTS];
    int64_t *values = parts[CORPUS_VALUES];
    uint16_t *postings = parts[CORPUS_POSTINGS];

    struct keyword_block keys = keyword_block_at(self, block);
    for (uint32_t column = 0, at = 0; column < columns; column++) {
        directory[block * columns + column] = keyword;
        for (; at < keys.count && keys.keywords[at].column == column; at++) {
            postings[keys.first + at] = keys.keywords[at].row;
            if (starts_list(keys, at)) {
                values[keyword] = keys.keywords[at].value;
                starts[keyword++] = keys.first + at;
            }
        }
    }
    return true;
}

static bool allocate(struct inversion *self, struct error *error)
{
    struct corpus_shape *shape = &self->shape;
    for (size_t block = 0; block < shape->blocks; block++) {
        uint32_t distinct = self->firsts[block];
        self->firsts[block] = shape->keywords;
        shape->keywords += distinct;
    }
    shape->terms = self->lexicon->terms.count;
    shape->term_bytes = ragged_size(&self->lexicon->terms);
    *shape = corpus_measure(*shape);
    self->corpus = corpus_allocate(shape);
    if (self->corpus == NULL)
        return error_no_memory(error);
    uint32_t *directory = self->corpus->parts[CORPUS_DIRECTORY];
    uint32_t *starts = self->corpus->parts[CORPUS_STARTS];
    directory[(size_t)shape->blocks * shape->type.columns] = shape->keywords;
    starts[shape->keywords] = shape->postings;
    return true;
}

static bool invert(struct inversion *self, unsigned threads, const atomic_bool *cancel,
                   struct error *error)
{
    size_t blocks = self->shape.blocks, most = (size_t)self->records->max_in_block + 1;
    const struct parallel_loop tokenising = {tokenise_block, self, blocks, most * sizeof(int64_t),
                                             cancel};
    const struct parallel_loop sorting = {sort_block, self, blocks, most * sizeof(struct keyword),
                                          cancel};
    const struct parallel_loop laying_out = {lay_out_block, self, blocks, 1, cancel};
    /* Terms are numbered as they come, so one thread tokenises all lines. */
    return (self->shape.type.content == CORPUS_OF_INTEGERS ||
            parallel_for(&tokenising, 1, error)) &&
           parallel_for(&sorting, threads, error) && allocate(self, error) &&
           parallel_for(&laying_out, threads, error);
}

static void move_strings(struct corpus *corpus, struct lexicon *lexicon, struct records *records)
{
    ragged_trim(&lexicon->terms);
    corpus->lexicon = *lexicon;
    *lexicon = (struct lexicon){0};
    if (records->type.content == CORPUS_OF_TEXT) {
        ragged_trim(&records->rows);
        corpus->lines = records->rows;
        records->rows = (struct ragged){0};
    }
}

struct corpus *corpus_build(struct records *records, unsigned threads, const atomic_bool *cancel,
                            struct error *error)
{
    struct lexicon lexicon = {0};
    struct inversion self = {records, records_shape(records), .lexicon = &lexicon};
    self.keywords =
        records->type.content == CORPUS_OF_INTEGERS ? &records->rows : &self.line_keywords;
    self.firsts = calloc(self.shape.blocks, sizeof *self.firsts);
    bool has_room = self.firsts != NULL && ragged_make_room(&records->rows, 0, 0) &&
                    ragged_make_room(self.keywords, self.shape.rows,
                                     self.shape.postings * sizeof(struct keyword)) &&
                    ragged_make_room(&lexicon.terms, 0, 0) && lexicon_index(&lexicon);
    bool ok = (has_room || error_no_memory(error)) && invert(&self, threads, cancel, error);
    if (ok)
        move_strings(self.corpus, &lexicon, records);
    lexicon_clear(&lexicon);
    ragged_clear(&self.line_keywords);
    free(self.firsts);
    if (ok && corpus_complete(self.corpus, error))
        return self.corpus;
    corpus_destroy(self.corpus);
    return NULL;
}
