/* The inverted index as a kind of index: rows of integers, tokens or text are collected and built
 * into a corpus, which lies whole on each of its devices. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/resources.h"
#include "daemon/core/catalogue/kind.h"

#define DEFAULT_GRAM 2

/* ---- Placement ---- */

static uint64_t footprint(struct engine *engine, unsigned device, const struct dataset_shape *shape)
{
    (void)engine, (void)device;
    return shape->corpus.size;
}

static bool refuse_size(const struct dataset_shape *shape, struct error *error)
{
    return FAIL(error, ERROR_LIMIT,
                "not enough device memory: %u rows have a size of %zu bytes, and a match index "
                "must fit whole on one device (--device-memory), each array in one allocation",
                shape->rows, shape->corpus.size);
}

/* ---- Collecting rows ---- */

static bool begin(struct upload *upload, const struct upload_spec *spec, struct error *error)
{
    struct corpus_type *type = &upload->records.type;
    if (!dtype_to_content(spec->dtype, &type->content, error))
        return false;
    if (spec->box_count > 0)
        return FAIL(error, ERROR_INVALID, "the match metric cannot have a periodic box");
    if (spec->coordinate_unit[0] != '\0')
        return FAIL(error, ERROR_INVALID, "the match metric cannot have a coordinate unit");
    if (spec->skip_invalid)
        return FAIL(
            error, ERROR_INVALID,
            "the match metric skips no rows: send one without keywords in a bad one's place");
    type->columns = spec->dimensions;
    type->ignore_case = spec->ignore_case;
    type->gram = spec->gram == 0 && type->content == CORPUS_OF_TEXT ? DEFAULT_GRAM : spec->gram;
    const struct corpus_shape least = {*type, .rows = (uint32_t)spec->expected_rows};
    const struct index_size expected = {dataset_shape_of_corpus(corpus_measure(least)),
                                        .is_growing = true};
    return corpus_type_check(type, error) && index_would_fit(upload->index, &expected, error);
}

static bool append_table(struct records *records, struct bytes values, struct error *error)
{
    size_t columns = records->type.columns, row_size = columns * sizeof(int64_t), rows;
    bool ok = count_rows(values, row_size, &rows, error);
    for (size_t row = 0; ok && row < rows; row++)
        ok = records_add_integers(records, bytes_at(values, row * row_size), NULL, columns, error);
    return ok;
}

static bool append(struct upload *upload, const struct upload_piece *piece, struct error *error)
{
    struct records *records = &upload->records;
    struct bytes values = piece->coordinates;
    bool is_lines = records->type.content != CORPUS_OF_INTEGERS;
    if (piece->is_shared) /* text is read again after it is checked */
        return FAIL(error, ERROR_INVALID, "rows to match cannot come in a span");
    if (!is_lines && piece->lengths.size == 0 && piece->columns.size == 0)
        return append_table(records, values, error);

    size_t unit = is_lines ? 1 : sizeof(int64_t), rows;
    if (!count_ragged_rows(piece->lengths, values, unit, &rows, error))
        return false;
    if (piece->columns.size != (is_lines ? 0 : values.size / unit * sizeof(uint32_t)))
        return FAIL(error, ERROR_INVALID, "%zu bytes of columns are not %s", piece->columns.size,
                    is_lines ? "for lines" : "a uint32 for each value");
    bool ok = true;
    for (size_t row = 0, at = 0, length; ok && row < rows; row++, at += length) {
        const char *bytes = bytes_at(values, at * unit);
        length = bytes_u32(piece->lengths, row);
        ok = is_lines ? records_add_line(records, (struct string){bytes, length}, error)
                      : records_add_integers(records, bytes,
                                             bytes_at(piece->columns, at * sizeof(uint32_t)),
                                             length, error);
    }
    return ok;
}

static struct index_size size_so_far(const struct upload *upload)
{
    return (struct index_size){
        .shape = dataset_shape_of_corpus(records_shape(&upload->records)),
        .build_size = records_build_size(&upload->records, cores_available()),
        .is_growing = true,
    };
}

/* ---- Building ---- */

static uint64_t hash_rows(const struct records *records)
{
    const struct corpus_type *type = &records->type;
    const struct ragged *rows = &records->rows;
    const uint32_t options[] = {dtype_of_content(type->content), type->columns, type->gram};
    uint64_t hash = XXH3_64bits(options, sizeof options);
    if (type->ignore_case)
        hash = XXH3_64bits_withSeed(&type->ignore_case, sizeof type->ignore_case, hash);
    if (rows->count == 0)
        return hash;
    hash = XXH3_64bits_withSeed(rows->starts + 1, rows->count * sizeof *rows->starts, hash);
    return XXH3_64bits_withSeed(rows->bytes, ragged_size(rows), hash);
}

/* Sets the dataset's corpus and generation from the records, which it clears. */
static bool build_corpus(struct dataset *data, struct records *records, const atomic_bool *cancel,
                         struct error *error)
{
    dataset_set_generation(data, records->rows.count, hash_rows(records));
    data->corpus = corpus_build(records, cores_available(), cancel, error);
    records_clear(records);
    return data->corpus != NULL;
}

/* A corpus's size on a device is known only once it is built. */
static bool build(struct upload *upload, struct error *error)
{
    struct dataset *data = &upload->index->data;
    if (!build_corpus(data, &upload->records, &upload->cancel, error))
        return false;
    upload->size = (struct index_size){.shape = dataset_shape(data)};
    return index_load(upload->index, &upload->size, NULL, NULL, error);
}

/* ---- Migration: text that is not in NFC ---- */

static bool has_lines(const struct corpus *corpus)
{
    return corpus->shape.type.content == CORPUS_OF_TEXT;
}

static bool check_normal(const struct corpus *corpus, bool *is_normal, struct error *error)
{
    const struct ragged *texts = has_lines(corpus) ? &corpus->lines : &corpus->lexicon.terms;
    size_t longest = 0;
    for (size_t i = 0; i < texts->count; i++)
        longest = MAX(longest, ragged_at(texts, i).size);
    char *normal = malloc(MAX_GROWTH * longest + 1);
    if (normal == NULL)
        return error_no_memory(error);
    *is_normal = true;
    for (size_t i = 0, size; *is_normal && i < texts->count; i++) {
        struct string text = ragged_at(texts, i);
        *is_normal = normalise(text, corpus->shape.type.ignore_case, normal, &size) &&
                     size == text.size && memcmp(normal, text.bytes, size) == 0;
    }
    free(normal);
    return true;
}

/* Only the postings of tokens are stored. This moves each row's cursor past its tokens, with a
 * space after each. It writes them there too, unless `text` is NULL. */
static void write_tokens(const struct corpus *corpus, size_t block, uint64_t *cursors, char *text)
{
    const int64_t *values = corpus->parts[CORPUS_VALUES];
    const uint32_t *starts = corpus->parts[CORPUS_STARTS];
    const uint16_t *postings = corpus->parts[CORPUS_POSTINGS];
    uint32_t end = corpus_first_keyword(corpus, block + 1, 0);
    for (uint32_t keyword = corpus_first_keyword(corpus, block, 0); keyword < end; keyword++) {
        uint32_t term = term_of_value(values[keyword]);
        if (term >= corpus->lexicon.terms.count) /* in a forged file, where no query finds it */
            continue;
        struct string token = ragged_at(&corpus->lexicon.terms, term);
        for (uint32_t at = starts[keyword]; at < starts[keyword + 1]; at++) {
            if (text != NULL)
                *(char *)mempcpy(text + cursors[postings[at]], token.bytes, token.size) = ' ';
            cursors[postings[at]] += token.size + 1;
        }
    }
}

static bool add_lines(struct records *records, const struct ragged *lines, struct error *error)
{
    bool ok = true;
    for (size_t row = 0; ok && row < lines->count; row++)
        ok = records_add_line(records, ragged_at(lines, row), error);
    return ok;
}

static bool add_tokens(struct records *records, const struct corpus *corpus, size_t block,
                       struct error *error)
{
    struct ragged lines = {.count = corpus_block_rows(&corpus->shape, block)};
    lines.starts = calloc((size_t)lines.count + 1, sizeof *lines.starts);
    if (lines.starts == NULL)
        return error_no_memory(error);
    /* Each cursor is first its row's size, then its start, and at last its end. */
    uint64_t *cursors = lines.starts + 1, total = 0;
    write_tokens(corpus, block, cursors, NULL);
    for (size_t row = 0; row < lines.count; row++) {
        total += cursors[row];
        cursors[row] = total - cursors[row];
    }
    lines.bytes = malloc(total + 1);
    if (lines.bytes != NULL)
        write_tokens(corpus, block, cursors, lines.bytes);
    bool ok = lines.bytes != NULL ? add_lines(records, &lines, error) : error_no_memory(error);
    ragged_clear(&lines);
    return ok;
}

static bool add_rows(struct records *records, const struct corpus *corpus, struct error *error)
{
    if (has_lines(corpus))
        return add_lines(records, &corpus->lines, error);
    bool ok = true;
    for (size_t block = 0; ok && block < corpus->shape.blocks; block++)
        ok = add_tokens(records, corpus, block, error);
    return ok;
}

static bool migrate(struct migration *self, struct error *error)
{
    struct dataset *data = &self->index->data;
    bool is_normal;
    if (!check_normal(data->corpus, &is_normal, error))
        return false;
    if (is_normal)
        return true;

    self->defect = "text that is not in NFC";
    struct dataset rebuilt = *data; /* it borrows all but its corpus */
    struct records records = {.type = data->corpus->shape.type};
    bool ok = add_rows(&records, data->corpus, error) &&
              build_corpus(&rebuilt, &records, self->cancel, error);
    records_clear(&records);
    if (!ok)
        return false;
    if (migration_resize(self, dataset_shape(&rebuilt))) {
        corpus_destroy(data->corpus);
        *data = rebuilt;
    } else {
        corpus_destroy(rebuilt.corpus);
    }
    return true;
}

/* ---- Describing ---- */

static void describe(const struct dataset *data, struct index_info *info)
{
    const struct corpus_shape *shape = &data->corpus->shape;
    info->dtype = dtype_of_content(shape->type.content);
    info->metric = METRIC_CODE_MATCH;
    info->dimensions = shape->type.columns;
    info->points = info->rows = shape->rows;
    info->gram = shape->type.gram;
    info->ignore_case = shape->type.ignore_case;
    info->keywords = shape->postings;
}

static bool refuse_query(const struct index *index, struct error *error)
{
    return FAIL(error, ERROR_INVALID,
                "index '%s' is a match index, which has no distances or histograms: ask it for "
                "matches",
                index->name);
}

const struct kind_ops inverted_ops = {
    .begin = begin,
    .append = append,
    .size_so_far = size_so_far,
    .build = build,
    .footprint = footprint,
    .migrate = migrate,
    .describe = describe,
    .refuse_query = refuse_query,
    .refuse_size = refuse_size,
};
