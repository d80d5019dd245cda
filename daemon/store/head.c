#include "daemon/store/head.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/text.h"
#include "daemon/store/disk.h"
#include "daemon/store/sections.h"

#define VERSION 1
#define KIND_TREE 1
#define KIND_CORPUS 2

#define MAX_COLUMN_NAME 255
#define MAX_NAMES_SIZE ((64 << 10) + MAX_DIMENSIONS)
#define MAX_LEGEND_SIZE (MAX_DIMENSIONS * sizeof(double) + MAX_UNIT_LENGTH + 1 + MAX_NAMES_SIZE)

/* As in PNG, a transfer as text cannot leave it intact. */
static const unsigned char magic[8] = {0x89, 'K', 'N', 'N', 'D', '\r', '\n', 0x1a};

/* A little-endian number in the header. */
struct field {
    size_t offset, size;
};

/* Whatever the kind of index. */
static const struct field FORMAT = {8, 4}, KIND = {12, 4}, CONTENT_SIZE = {16, 8},
                          GENERATION = {24, 8}, ROWS = {32, 8}, DIMENSIONS = {48, 4},
                          TYPE = {52, 4}, FLAGS = {60, 4}, REVISION = {96, 4},
                          LEGEND_SIZE = {108, 4}, LEGEND_SUM = {112, 8}, HEADER_SUM = {120, 8};

/* Of a tree. */
static const struct field POINTS = {40, 8}, METRIC = {56, 4}, LEAVES = {64, 8}, TILES = {72, 8},
                          BLURRED_TILES = {80, 8}, MOST_BLUR = {88, 8};

/* Of a corpus. */
static const struct field POSTINGS = {40, 8}, GRAM = {56, 4}, KEYWORDS = {64, 8}, TERMS = {72, 8},
                          TERM_BYTES = {80, 8}, LINE_BYTES = {88, 8};

enum {
    PERIODIC = 1,
    ROTATED = 2,
    LABELLED = 4,
    MULTIVALUED = 8,
    CENTRED = 16,
    HAS_UNIT = 32,
    IGNORES_CASE = 64,
    WIDENED = 128,
    TREE_FLAGS = PERIODIC | ROTATED | LABELLED | CENTRED | HAS_UNIT | WIDENED,
    CORPUS_FLAGS = LABELLED | MULTIVALUED | IGNORES_CASE,
};

static const uint32_t type_codes[] = {[SCALAR_F32] = 1, [SCALAR_F64] = 2};
static const uint32_t content_codes[CORPUS_CONTENTS] = {
    [CORPUS_OF_INTEGERS] = 3, [CORPUS_OF_TOKENS] = 4, [CORPUS_OF_TEXT] = 5};
static const uint32_t metric_codes[METRICS] = {
    [METRIC_EUCLIDEAN] = 1, [METRIC_MANHATTAN] = 2, [METRIC_CHEBYSHEV] = 3,
    [METRIC_COSINE] = 4,    [METRIC_SPHERE] = 5,
};

union real {
    double value;
    uint64_t bits;
};

static size_t periods_size(const struct space *space)
{
    return space->periods != NULL ? space->dimensions * sizeof(double) : 0;
}

static size_t unit_size(const struct dataset *dataset)
{
    size_t length = strlen(dataset->coordinate_unit);
    return length > 0 ? length + 1 : 0;
}

/* ---- Writing ---- */

static void put(unsigned char *header, struct field field, uint64_t value)
{
    for (size_t i = 0; i < field.size; i++)
        header[field.offset + i] = (unsigned char)(value >> 8 * i);
}

static void put_real(unsigned char *header, struct field field, double value)
{
    put(header, field, (union real){value}.bits);
}

struct index_header head_of(const struct dataset *dataset)
{
    const struct tree *tree = dataset->tree;
    size_t metadata_size = periods_size(&dataset->space) + unit_size(dataset);
    for (size_t i = 0; i < dataset->column_count; i++)
        metadata_size += strlen(dataset->columns[i]) + 1;
    return (struct index_header){.shape = dataset_shape(dataset),
                                 .prune_stats =
                                     tree != NULL ? tree->prune_stats : (struct prune_stats){0},
                                 .metadata_size = (uint32_t)metadata_size};
}

/* These return the flags of their kind. */
static unsigned encode_tree(unsigned char *header, const struct index_header *head,
                            const struct dataset *dataset)
{
    const struct space *space = &dataset->space;
    const struct tree_shape *shape = &head->shape.tree;
    put(header, KIND, KIND_TREE);
    put(header, POINTS, shape->points);
    put(header, DIMENSIONS, space->dimensions);
    put(header, TYPE, type_codes[space->type]);
    put(header, METRIC, metric_codes[space->metric]);
    put_real(header, LEAVES, head->prune_stats.leaves);
    put_real(header, TILES, head->prune_stats.tiles);
    put_real(header, BLURRED_TILES, head->prune_stats.margin_tiles);
    put_real(header, MOST_BLUR, head->prune_stats.largest_margin);
    return shape->periodic * (PERIODIC | CENTRED) | shape->rotated * ROTATED |
           (unit_size(dataset) > 0) * HAS_UNIT | space->is_widened * WIDENED;
}

static unsigned encode_corpus(unsigned char *header, const struct corpus_shape *shape)
{
    put(header, KIND, KIND_CORPUS);
    put(header, POSTINGS, shape->postings);
    put(header, DIMENSIONS, shape->type.columns);
    put(header, TYPE, content_codes[shape->type.content]);
    put(header, GRAM, shape->type.gram);
    put(header, KEYWORDS, shape->keywords);
    put(header, TERMS, shape->terms);
    put(header, TERM_BYTES, shape->term_bytes);
    put(header, LINE_BYTES, shape->line_bytes);
    return shape->multivalued * MULTIVALUED | shape->type.ignore_case * IGNORES_CASE;
}

void *head_encode(const struct index_header *head, const struct dataset *dataset)
{
    const struct space *space = &dataset->space;
    unsigned char *header = calloc(1, HEADER_SIZE + (size_t)head->metadata_size);
    if (header == NULL)
        return NULL;

    unsigned char *legend = header + HEADER_SIZE, *end = legend;
    if (space->periods != NULL)
        end = mempcpy(end, space->periods, periods_size(space));
    end = mempcpy(end, dataset->coordinate_unit, unit_size(dataset));
    for (size_t i = 0; i < dataset->column_count; i++)
        end = mempcpy(end, dataset->columns[i], strlen(dataset->columns[i]) + 1);

    memcpy(header, magic, sizeof magic);
    put(header, FORMAT, VERSION);
    put(header, CONTENT_SIZE, sections_of(head, dataset).size);
    put(header, GENERATION, dataset->generation);
    put(header, ROWS, head->shape.rows);
    unsigned flags = head->shape.kind == &inverted_kind ? encode_corpus(header, &head->shape.corpus)
                                                        : encode_tree(header, head, dataset);
    put(header, FLAGS, flags | dataset->is_labelled * LABELLED);
    put(header, REVISION, dataset->revision);
    put(header, LEGEND_SIZE, head->metadata_size);
    put(header, LEGEND_SUM, XXH3_64bits(legend, head->metadata_size));
    put(header, HEADER_SUM, XXH3_64bits(header, HEADER_SUM.offset));
    return header;
}

/* ---- Reading: whether this is a whole file that we know ---- */

static uint64_t get(const unsigned char *header, struct field field)
{
    uint64_t value = 0;
    for (size_t i = 0; i < field.size; i++)
        value |= (uint64_t)header[field.offset + i] << 8 * i;
    return value;
}

static bool unknown(struct error *error, const char *what, uint64_t code)
{
    return FAIL(error, ERROR_STORAGE,
                "the file needs a newer knnd: this one does not know %s %" PRIu64, what, code);
}

static bool check_length(uint64_t length, uint64_t content_size, struct error *error)
{
    if (content_size > INT64_MAX)
        return DAMAGED(error, "no file is as long as its header says");
    uint64_t due = content_size + blocks_in(content_size) * sizeof(uint64_t);
    if (length != due)
        return FAIL(error, ERROR_STORAGE, "the file is %s: it has %" PRIu64 " bytes, not %" PRIu64,
                    length < due ? "truncated" : "too long", length, due);
    return true;
}

static bool read_header(int fd, unsigned char header[HEADER_SIZE], struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return DISK_FAIL(error, "cannot read the file");
    if (!S_ISREG(status.st_mode))
        return FAIL(error, ERROR_STORAGE, "it is not a regular file");
    size_t length = (size_t)status.st_size;
    if (!disk_read(fd, header, MIN(length, HEADER_SIZE), 0, error))
        return false;

    if (memcmp(header, magic, MIN(length, sizeof magic)) != 0)
        return FAIL(error, ERROR_STORAGE, "the file is not a knnd index");
    if (length < HEADER_SIZE)
        return FAIL(error, ERROR_STORAGE, "the file is truncated: it has only %zu bytes", length);
    /* Before the checksum, which another version may keep elsewhere. */
    if (get(header, FORMAT) > VERSION)
        return unknown(error, "format version", get(header, FORMAT));
    if (get(header, FORMAT) == 0)
        return DAMAGED(error, "there is no format version 0");
    if (get(header, HEADER_SUM) != XXH3_64bits(header, HEADER_SUM.offset))
        return DAMAGED(error, "its header fails its checksum");
    if (get(header, KIND) != KIND_TREE && get(header, KIND) != KIND_CORPUS)
        return unknown(error, "index kind", get(header, KIND));
    return check_length(length, get(header, CONTENT_SIZE), error);
}

/* ---- Reading: what it holds ---- */

static bool check_dimensions(uint64_t dimensions, struct error *error)
{
    return (dimensions > 0 && dimensions <= MAX_DIMENSIONS) ||
           DAMAGED(error, "it has %" PRIu64 " dimensions", dimensions);
}

/* All but its periods. */
static bool decode_space(const unsigned char *header, struct space *space, struct error *error)
{
    uint64_t type = get(header, TYPE), dimensions = get(header, DIMENSIONS);
    enum metric metric = 0;
    while (metric < METRICS && metric_codes[metric] != get(header, METRIC))
        metric++;
    if (metric == METRICS)
        return unknown(error, "metric", get(header, METRIC));
    if (type != type_codes[SCALAR_F32] && type != type_codes[SCALAR_F64])
        return unknown(error, "coordinate type", type);
    if (!check_dimensions(dimensions, error))
        return false;

    *space = (struct space){type == type_codes[SCALAR_F32] ? SCALAR_F32 : SCALAR_F64,
                            (uint32_t)dimensions, .metric = metric};
    space->is_widened = get(header, FLAGS) & WIDENED;
    if (space->is_widened && (space->type != SCALAR_F64 || metric != METRIC_EUCLIDEAN))
        return DAMAGED(error, "it is widened, but not euclidean in f64");
    if (metric == METRIC_SPHERE && (space->type != SCALAR_F64 || dimensions != 3))
        return DAMAGED(error, "its sphere is not of 3 dimensions in f64");
    return true;
}

static bool decode_periods(const char *legend, size_t size, struct dataset *dataset,
                           struct error *error)
{
    struct space *space = &dataset->space;
    size_t needed = space->dimensions * sizeof(double);
    if (size < needed)
        return DAMAGED(error, "it lacks its periods");
    dataset->periods = malloc(needed);
    if (dataset->periods == NULL)
        return error_no_memory(error);
    memcpy(dataset->periods, legend, needed);

    /* They must be what a load would accept, and already rounded. */
    struct error ignored;
    struct space given;
    space->periods = dataset->periods;
    if (!space_init(&given, space->metric, space_given_type(space), space_columns(space),
                    dataset->periods, &ignored) ||
        memcmp(dataset->periods, legend, needed) != 0)
        return DAMAGED(error, "its periods do not suit its type and metric");
    return true;
}

static bool decode_unit(const char *text, size_t size, struct dataset *dataset, struct error *error)
{
    size_t length = strnlen(text, size);
    return (length > 0 && length < size && dataset_set_unit(dataset, text, &(struct error){0})) ||
           DAMAGED(error, "it has no valid coordinate unit");
}

static bool decode_names(char *text, size_t size, size_t count, struct dataset *dataset,
                         struct error *error)
{
    if (size == 0)
        return true;
    char *names[MAX_DIMENSIONS];
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        names[i] = text + at;
        size_t length = strnlen(names[i], size - at);
        if (length == size - at || length > MAX_COLUMN_NAME || !text_is_plain(names[i]))
            return DAMAGED(error, "column %zu has no valid name", i);
        at += length + 1;
    }
    if (at != size || size > MAX_NAMES_SIZE)
        return DAMAGED(error, "its columns' names are too many or too long");
    return dataset_name_columns(dataset, names, count, error);
}

static bool read_legend(int fd, const unsigned char *header, size_t columns,
                        struct dataset *dataset, struct error *error)
{
    size_t size = get(header, LEGEND_SIZE);
    if (size > MAX_LEGEND_SIZE || HEADER_SIZE + size > get(header, CONTENT_SIZE))
        return DAMAGED(error, "its legend is too long");
    char *legend = malloc(size + 1);
    if (legend == NULL)
        return error_no_memory(error);

    bool ok = disk_read(fd, legend, size, HEADER_SIZE, error);
    if (ok && get(header, LEGEND_SUM) != XXH3_64bits(legend, size))
        ok = DAMAGED(error, "its legend fails its checksum");
    if (ok && get(header, FLAGS) & PERIODIC)
        ok = decode_periods(legend, size, dataset, error);
    size_t used = periods_size(&dataset->space);
    if (ok && get(header, FLAGS) & HAS_UNIT)
        ok = decode_unit(legend + used, size - used, dataset, error);
    used += unit_size(dataset);
    ok = ok && decode_names(legend + used, size - used, columns, dataset, error);
    free(legend);
    return ok;
}

static bool get_amount(const unsigned char *header, struct field field, double *amount)
{
    *amount = (union real){.bits = get(header, field)}.value;
    return isfinite(*amount) && !signbit(*amount);
}

static bool decode_tree(const unsigned char *header, const struct space *space,
                        struct index_header *head, struct error *error)
{
    uint64_t rows = get(header, ROWS), points = get(header, POINTS);
    if (rows > MAX_ROWS || points > rows)
        return DAMAGED(error, "it has %" PRIu64 " points in %" PRIu64 " rows", points, rows);
    const struct tree_shape shape =
        tree_shape(space, (uint32_t)points, get(header, FLAGS) & ROTATED);
    head->shape = dataset_shape_of_tree(shape, (uint32_t)rows);
    head->is_uncentred = shape.periodic && !(get(header, FLAGS) & CENTRED);
    if (shape.rotated && !tree_is_euclidean(&shape))
        return DAMAGED(error, "its tree is rotated, which its space does not allow");
    if (!get_amount(header, LEAVES, &head->prune_stats.leaves) ||
        !get_amount(header, TILES, &head->prune_stats.tiles) ||
        !get_amount(header, BLURRED_TILES, &head->prune_stats.margin_tiles) ||
        !get_amount(header, MOST_BLUR, &head->prune_stats.largest_margin))
        return DAMAGED(error, "its estimate of effort is negative or not finite");
    return true;
}

static bool decode_genre(const unsigned char *header, struct corpus_type *type, struct error *error)
{
    *type = (struct corpus_type){0, (uint32_t)get(header, DIMENSIONS), (uint32_t)get(header, GRAM),
                                 get(header, FLAGS) & IGNORES_CASE};
    while (type->content < CORPUS_CONTENTS && content_codes[type->content] != get(header, TYPE))
        type->content++;
    if (type->content == CORPUS_CONTENTS)
        return unknown(error, "type of row", get(header, TYPE));
    struct error reason;
    return check_dimensions(type->columns, error) &&
           (corpus_type_check(type, &reason) || DAMAGED(error, "%s", reason.message));
}

static bool decode_corpus(const unsigned char *header, struct dataset_shape *shape,
                          struct error *error)
{
    struct corpus_type type;
    if (!decode_genre(header, &type, error))
        return false;
    uint64_t rows = get(header, ROWS), postings = get(header, POSTINGS);
    uint64_t keywords = get(header, KEYWORDS), terms = get(header, TERMS);
    uint64_t term_bytes = get(header, TERM_BYTES), line_bytes = get(header, LINE_BYTES);
    uint64_t size = get(header, CONTENT_SIZE);
    bool has_terms = type.content != CORPUS_OF_INTEGERS, has_lines = type.content == CORPUS_OF_TEXT;
    if (rows > MAX_ROWS || postings > MAX_POSTINGS || keywords > postings ||
        terms > keywords * has_terms || term_bytes > size * has_terms ||
        line_bytes > size * has_lines)
        return DAMAGED(error, "its counts of rows, postings, keywords and terms do not agree");
    *shape = dataset_shape_of_corpus(corpus_measure((struct corpus_shape){
        .type = type,
        .multivalued = get(header, FLAGS) & MULTIVALUED,
        .rows = (uint32_t)rows,
        .postings = (uint32_t)postings,
        .keywords = (uint32_t)keywords,
        .terms = (uint32_t)terms,
        .term_bytes = term_bytes,
        .line_bytes = line_bytes,
    }));
    return true;
}

static bool decode_kind(int fd, const unsigned char *header, struct index_header *head,
                        struct dataset *dataset, struct error *error)
{
    bool is_corpus = get(header, KIND) == KIND_CORPUS;
    uint64_t strange = get(header, FLAGS) & ~(uint64_t)(is_corpus ? CORPUS_FLAGS : TREE_FLAGS);
    dataset->kind = is_corpus ? &inverted_kind : &kdtree_kind;
    if (strange != 0)
        return unknown(error, "flags", strange);
    if (is_corpus)
        return decode_corpus(header, &head->shape, error) &&
               read_legend(fd, header, head->shape.corpus.type.columns, dataset, error);
    return decode_space(header, &dataset->space, error) &&
           read_legend(fd, header, space_columns(&dataset->space), dataset, error) &&
           decode_tree(header, &dataset->space, head, error);
}

bool index_file_read_header(int fd, struct index_header *head, struct dataset *dataset,
                            struct error *error)
{
    unsigned char header[HEADER_SIZE];
    if (!read_header(fd, header, error))
        return false;
    *head = (struct index_header){.metadata_size = (uint32_t)get(header, LEGEND_SIZE)};
    dataset->is_labelled = get(header, FLAGS) & LABELLED;
    dataset->revision = (uint32_t)get(header, REVISION);
    dataset->generation = get(header, GENERATION);
    if (dataset->generation == 0)
        return DAMAGED(error, "it has no generation");
    if (!decode_kind(fd, header, head, dataset, error))
        return false;
    /* So nothing is allocated that the file does not hold. */
    if (sections_of(head, dataset).size != get(header, CONTENT_SIZE))
        return DAMAGED(error, "its length does not suit its points and rows");
    return true;
}
