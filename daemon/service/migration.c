#include "daemon/service/migration.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/service/harvest.h"

static bool has_lines(const struct corpus *corpus)
{
    return corpus->shape.genre.content == CONTENT_TEXT;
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
        *is_normal = normalise(text, corpus->shape.genre.ignore_case, normal, &size) &&
                     size == text.size && memcmp(normal, text.bytes, size) == 0;
    }
    free(normal);
    return true;
}

/* ---- The rows of tokens, of which only the postings are stored ---- */

/* Moves each row's cursor past its tokens, with a space after each. It writes them there too,
 * unless `text` is NULL. */
static void spell_tokens(const struct corpus *corpus, size_t segment, uint64_t *cursors, char *text)
{
    const int64_t *values = corpus->parts[CORPUS_VALUES];
    const uint32_t *starts = corpus->parts[CORPUS_STARTS];
    const uint16_t *postings = corpus->parts[CORPUS_POSTINGS];
    uint32_t end = corpus_first_keyword(corpus, segment + 1, 0);
    for (uint32_t keyword = corpus_first_keyword(corpus, segment, 0); keyword < end; keyword++) {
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

static bool add_tokens(struct records *records, const struct corpus *corpus, size_t segment,
                       struct error *error)
{
    struct ragged lines = {.count = corpus_segment_rows(&corpus->shape, segment)};
    lines.starts = calloc((size_t)lines.count + 1, sizeof *lines.starts);
    if (lines.starts == NULL)
        return error_no_memory(error);
    /* Each is first its row's size, then its start, and at last its end. */
    uint64_t *cursors = lines.starts + 1, total = 0;
    spell_tokens(corpus, segment, cursors, NULL);
    for (size_t row = 0; row < lines.count; row++) {
        total += cursors[row];
        cursors[row] = total - cursors[row];
    }
    lines.bytes = malloc(total + 1);
    if (lines.bytes != NULL)
        spell_tokens(corpus, segment, cursors, lines.bytes);
    bool ok = lines.bytes != NULL ? add_lines(records, &lines, error) : error_no_memory(error);
    ragged_clear(&lines);
    return ok;
}

/* ---- Rebuilding ---- */

static bool add_rows(struct records *records, const struct corpus *corpus, struct error *error)
{
    if (has_lines(corpus))
        return add_lines(records, &corpus->lines, error);
    bool ok = true;
    for (size_t segment = 0; ok && segment < corpus->shape.segments; segment++)
        ok = add_tokens(records, corpus, segment, error);
    return ok;
}

/* The build's own memory is not claimed. A load claims the most that it could take, several times
 * the index's size, and an index that has served must not be refused for that. */
bool migrate_text(struct index *index, struct extent *extent, const atomic_bool *cancel,
                  struct error *error)
{
    struct dataset *data = &index->data;
    bool is_normal = true;
    if (data->corpus != NULL && !check_normal(data->corpus, &is_normal, error))
        return false;
    if (is_normal)
        return true;

    log_warning("%s was stored with text that is not in NFC, so every start rebuilds it: load it "
                "again to save that time",
                index->name);
    struct records records = {.genre = data->corpus->shape.genre};
    bool ok = add_rows(&records, data->corpus, error);
    corpus_destroy(data->corpus);
    data->corpus = NULL;
    ok = ok && harvest_corpus(data, &records, cancel, error);
    records_clear(&records);
    if (ok)
        *extent = (struct extent){.outline = dataset_outline(data)};
    return ok && index_reserve(index, extent, error);
}
