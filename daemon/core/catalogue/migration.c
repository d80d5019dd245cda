#include "daemon/core/catalogue/migration.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/resources.h"
#include "daemon/core/catalogue/kind.h"
#include "daemon/index/points.h"

struct migration {
    const struct core *core;
    struct index *index;
    struct index_size *size;
    const atomic_bool *cancel;
    const char *defect; /* what it was stored with, or NULL if it is up to date */
    bool is_blocked;    /* so that the defect stays */
    struct error obstacle;
};

/* Claims the memory for the index as it will be. If it has no room, its claim stays as it was. */
static bool resize(struct migration *self, struct dataset_shape shape)
{
    const struct index_size size = {.shape = shape};
    self->is_blocked = !index_reserve(self->index, &size, &self->obstacle);
    if (!self->is_blocked)
        *self->size = size;
    return !self->is_blocked;
}

/* ---- Text ---- */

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
static void spell_tokens(const struct corpus *corpus, size_t block, uint64_t *cursors, char *text)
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
    /* Each is first its row's size, then its start, and at last its end. */
    uint64_t *cursors = lines.starts + 1, total = 0;
    spell_tokens(corpus, block, cursors, NULL);
    for (size_t row = 0; row < lines.count; row++) {
        total += cursors[row];
        cursors[row] = total - cursors[row];
    }
    lines.bytes = malloc(total + 1);
    if (lines.bytes != NULL)
        spell_tokens(corpus, block, cursors, lines.bytes);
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

static bool migrate_text(struct migration *self, struct error *error)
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
              harvest_corpus(&rebuilt, &records, self->cancel, error);
    records_clear(&records);
    if (!ok)
        return false;
    if (resize(self, dataset_shape(&rebuilt))) {
        corpus_destroy(data->corpus);
        *data = rebuilt;
    } else {
        corpus_destroy(rebuilt.corpus);
    }
    return true;
}

/* ---- Points ---- */

static bool make_room_to_widen(struct migration *self, const struct points *points)
{
    const struct space wide = space_widened(points->space);
    bool rotated = self->index->data.tree->shape.rotated;
    self->is_blocked = true;
    if (points->space.type == SCALAR_F64)
        return FAIL(&self->obstacle, ERROR_INVALID, "no type is wider than f64");
    if (!core_supports(self->core, &wide, &self->obstacle))
        return FAIL(&self->obstacle, ERROR_UNSUPPORTED, "%s has no float64",
                    self->core->engine->name);
    return resize(self,
                  dataset_shape_of_tree(tree_shape(&wide, points->count, rotated), points->rows));
}

static bool avoid_underflow(struct migration *self, struct points *points, struct error *error)
{
    struct underflow underflow;
    if (!underflow_find(&underflow, points, self->cancel, error))
        return false;
    if (!underflow.found)
        return true;
    self->defect = "points whose squared distances may underflow";
    if (!make_room_to_widen(self, points))
        return true;
    if (!points_widen(points))
        return error_no_memory(error);
    self->index->data.space = points->space;
    harvest_set_generation(&self->index->data, points);
    return true;
}

static bool rebuild_tree(struct migration *self, const struct points *points, struct error *error)
{
    struct dataset *data = &self->index->data;
    bool rotated = data->tree->shape.rotated;
    tree_destroy(data->tree);
    data->tree = tree_build(points, rotated, cores_available(), self->cancel, error);
    return data->tree != NULL;
}

/* Centred points must be split afresh: a box that held period / 2 would span the whole axis. */
static bool migrate_points(struct migration *self, bool is_uncentred, struct error *error)
{
    const struct dataset *data = &self->index->data;
    const struct tree *tree = data->tree;
    size_t values = tree->shape.part_size[TREE_TILES] / scalar_size(tree->shape.type);
    if (!is_uncentred && !underflow_is_possible(&data->space, tree->parts[TREE_TILES], values))
        return true;

    struct points points = {.space = data->space};
    bool ok = tree_read_points(tree, &points) || error_no_memory(error);
    if (ok && is_uncentred) {
        self->defect = "periodic axes that are not centred";
        space_centre(&points.space, points.values, points.count);
    }
    ok = ok && avoid_underflow(self, &points, error);
    if (ok && (is_uncentred || points.space.type != tree->shape.type))
        ok = rebuild_tree(self, &points, error);
    points_clear(&points);
    return ok;
}

/* ---- Either ---- */

bool migrate(const struct core *core, struct index *index, const struct index_header *head,
             struct index_size *size, const atomic_bool *cancel, struct error *error)
{
    if (index->data.revision >= LOAD_REVISION && !head->is_uncentred)
        return true;
    struct migration self = {core, index, size, .cancel = cancel};
    if (!(head->shape.kind == &inverted_kind ? migrate_text(&self, error)
                                             : migrate_points(&self, head->is_uncentred, error)))
        return false;
    if (self.is_blocked)
        log_warning("%s was stored with %s, so its answers may be wrong until you load it again. "
                    "It cannot be migrated: %s",
                    index->name, self.defect, self.obstacle.message);
    else if (self.defect != NULL)
        log_warning("%s was stored with %s, so every start rebuilds it until you load it again",
                    index->name, self.defect);
    return true;
}
