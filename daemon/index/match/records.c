#include "daemon/index/match/records.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/index/points.h"

static bool check_rows(const struct records *records, struct error *error)
{
    return records->rows.count < MAX_ROWS ||
           FAIL(error, ERROR_LIMIT, "an index holds at most %u rows", MAX_ROWS);
}

/* For the row that was just added. */
static bool count_row(struct records *records, size_t postings, struct error *error)
{
    if (postings > MAX_POSTINGS - records->postings)
        return FAIL(error, ERROR_LIMIT, "a match index holds at most %u keywords", MAX_POSTINGS);
    if ((records->rows.count - 1) % POSTING_BLOCK == 0)
        records->in_segment = 0;
    records->postings += (uint32_t)postings;
    records->in_segment += (uint32_t)postings;
    records->fullest = MAX(records->fullest, records->in_segment);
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
        if (column >= records->genre.columns)
            return FAIL(error, ERROR_INVALID,
                        "row %u: the index has columns 0 to %u, so not column %u", row,
                        records->genre.columns - 1, column);
        records->multivalued |= records->marks[column] == records->rows.count;
        records->marks[column] = records->rows.count;
        keywords[i] = (struct keyword){value, (uint16_t)column, (uint16_t)(row % POSTING_BLOCK)};
    }
    return count_row(records, count, error);
}

bool records_add_line(struct records *records, struct string line, struct error *error)
{
    if (!check_rows(records, error))
        return false;
    uint32_t row = records->rows.count;
    if (!genre_add_line(&records->genre, &records->rows, line, error)) {
        error_wrap(error, "row %u", row);
        return false;
    }
    return count_row(records, terms_count(records->genre.gram, ragged_at(&records->rows, row)),
                     error);
}

struct corpus_shape records_shape(const struct records *records)
{
    return corpus_measure((struct corpus_shape){
        .genre = records->genre,
        .multivalued = records->multivalued,
        .rows = records->rows.count,
        .postings = records->postings,
        .line_bytes = records->genre.content == CORPUS_OF_TEXT ? ragged_size(&records->rows) : 0,
    });
}

uint64_t records_build_size(const struct records *records, unsigned threads)
{
    const struct corpus_shape least = records_shape(records);
    struct corpus_shape most = least;
    uint64_t starts = least.rows * sizeof(uint64_t);
    uint64_t size = starts + least.postings * sizeof(struct keyword);
    most.keywords = least.postings;
    if (least.genre.content != CORPUS_OF_INTEGERS) {
        uint64_t lines = ragged_size(&records->rows);
        most.terms = least.postings;
        most.term_bytes =
            (lines + (uint64_t)least.rows * least.genre.gram) * MAX(least.genre.gram, 1);
        size += starts + lines;
    }
    uint64_t scratch = (uint64_t)MIN(threads, least.blocks) * records->fullest;
    return size + scratch * sizeof(struct keyword) + corpus_measure(most).host_size -
           least.host_size;
}

void records_clear(struct records *records)
{
    ragged_clear(&records->rows);
}
