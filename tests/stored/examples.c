#include "tests/testing.h"

#include "tests/stored/examples.h"

#include <math.h>

#include "daemon/index/flat/flat.h"
#include "daemon/index/inverted/records.h"

#define MOST_COLUMNS 14

const struct example examples[] = {
    {"euclidean-f32", SCALAR_F32, 1100, 2, .metric = METRIC_EUCLIDEAN},
    {"euclidean-f64", SCALAR_F64, 100, 3, .metric = METRIC_EUCLIDEAN},
    {"manhattan", SCALAR_F32, 100, 3, .metric = METRIC_MANHATTAN},
    {"chebyshev", SCALAR_F64, 100, 3, .metric = METRIC_CHEBYSHEV},
    {"cosine", SCALAR_F32, 100, 3, .metric = METRIC_COSINE},
    {"sphere", SCALAR_F64, 100, 2, .metric = METRIC_SPHERE, .named = true},
    {"periodic", SCALAR_F32, 100, 3, .periodic = true, .uncentred = true},
    {"centred", SCALAR_F32, 100, 3, .periodic = true},
    {"rotated-f32", SCALAR_F32, 1100, 4, .rotated = true},
    {"rotated-f64", SCALAR_F64, 60, MOST_COLUMNS, .rotated = true},
    {"labelled", SCALAR_F32, 100, 3, .labelled = true},
    {"skipped", SCALAR_F32, 100, 3, .skipping = true},
    {"columns", SCALAR_F32, 100, 3, .named = true},
    {"mixed", SCALAR_F64, 100, 3, .metric = METRIC_MANHATTAN, .periodic = true, .labelled = true,
     .skipping = true, .named = true, .uncentred = true},
    {"unit", SCALAR_F32, 100, 3, .named = true, .with_unit = true},
    {"empty", SCALAR_F32, 0, 3, .metric = METRIC_EUCLIDEAN},
    {"flat", SCALAR_F32, 1100, MOST_COLUMNS, .metric = METRIC_COSINE, .flat = true},
    {"dot", SCALAR_F64, 100, 3, .metric = METRIC_DOT, .flat = true, .labelled = true,
     .skipping = true, .named = true, .with_unit = true},
    {"match-integers", .rows = 100, 3, .matched = true, .labelled = true, .named = true},
    {"match-keywords", .rows = 100, 3, .matched = true, .multivalued = true},
    {"match-tokens", .rows = 100, 1, .matched = true, .content = CORPUS_OF_TOKENS},
    {"match-text", .rows = 100, 1, .matched = true, .content = CORPUS_OF_TEXT},
    {0},
};

static void *copy_of(const void *bytes, size_t size)
{
    void *copy = malloc(size);
    require(copy != NULL);
    return memcpy(copy, bytes, size);
}

static int64_t residue_at(uint64_t i, uint64_t j)
{
    return (int64_t)((31 * i * i + 97 * i * (j + 1) + 389 * j) % 10007);
}

static bool add_record(const struct example *example, uint64_t i, struct records *records)
{
    static const char *const characters[] = {"a", "b", "c", "\xc3\xa9", " "};
    int64_t values[MOST_COLUMNS];
    uint32_t columns[MOST_COLUMNS];
    char line[2 * MOST_COLUMNS], *end = line;
    size_t count =
        example->content != CORPUS_OF_INTEGERS || example->multivalued ? i % 9 : example->columns;
    for (uint32_t j = 0; j < count; j++) {
        values[j] = residue_at(i, j) % 7 - 3;
        columns[j] = j % example->columns;
        end = stpcpy(end, characters[residue_at(i, j) % 5]);
    }
    struct error error;
    return example->content == CORPUS_OF_INTEGERS
               ? records_add_integers(records, values, columns, count, &error)
               : records_add_line(records, (struct string){line, (size_t)(end - line)}, &error);
}

static struct corpus *build_corpus(const struct example *example, unsigned threads)
{
    uint32_t gram = example->content == CORPUS_OF_TEXT ? 3 : 0;
    struct records records = {.type = {example->content, example->columns, .gram = gram}};
    for (uint32_t i = 0; i < example->rows; i++)
        require(add_record(example, i, &records));
    struct corpus *corpus = corpus_build(&records, threads, NULL, &(struct error){0});
    require(corpus != NULL);
    records_clear(&records);
    return corpus;
}

static void append_row(const struct example *example, uint64_t i, struct points *points)
{
    double row[MOST_COLUMNS];
    for (uint64_t j = 0; j < example->columns; j++) {
        double value = (double)residue_at(i, j) / 70 - 71;
        value = scalar_round(example->type, value);
        double period = space_period(&points->space, j);
        if (example->uncentred && isfinite(period))
            value = fmod(value, period) + (value < 0 ? period : 0);
        scalar_set(example->type, row, j, example->skipping && i % 7 == 1 ? NAN : value);
    }
    struct error error;
    require(points_append(points, example->type, row, 1, example->skipping, &error));
}

struct dataset example_build(const struct example *example, unsigned threads)
{
    static const double periods[] = {50, INFINITY, 30.5};
    static char *const names[] = {"x", "\xce\xb4 (deg)", "z"};
    struct dataset dataset = {.generation = 0x0123456789abcdef, .is_labelled = example->labelled};
    dataset.kind = example->matched ? &inverted_kind : example->flat ? &flat_kind : &kdtree_kind;
    dataset.revision = example->flat ? LOAD_REVISION : 0;
    struct error error;
    if (example->periodic)
        dataset.periods = copy_of(periods, sizeof periods);
    if (example->named)
        require(dataset_name_columns(&dataset, names, example->columns, &error));
    if (example->labelled && example->rows > 0) {
        dataset.labels = calloc(example->rows, sizeof *dataset.labels);
        require(dataset.labels != NULL);
        for (int64_t i = 0; i < example->rows; i++)
            dataset.labels[i] = (50 - i % 100) * 9007199254740993;
    }
    if (example->matched) {
        dataset.corpus = build_corpus(example, threads);
        return dataset;
    }
    require(space_init(&dataset.space, example->metric, example->type, example->columns,
                       dataset.periods, &error));
    require(dataset_set_unit(&dataset, example->with_unit ? "\xc2\xb5m" : "", &error));

    struct points points = {.space = dataset.space};
    for (uint32_t i = 0; i < example->rows; i++)
        append_row(example, i, &points);
    dataset.tree = example->flat ? flat_build(&points, threads, &error)
                                 : tree_build(&points, example->rotated, threads, NULL, &error);
    require(dataset.tree != NULL);
    points_clear(&points);
    return dataset;
}

static bool are_same(const void *a, const void *b, size_t size)
{
    return size == 0 || memcmp(a, b, size) == 0;
}

static void assert_same_runs(const struct ragged *a, const struct ragged *b)
{
    require(a->count == b->count && ragged_size(a) == ragged_size(b));
    require(are_same(a->starts, b->starts, a->count * sizeof *a->starts));
    require(are_same(a->bytes, b->bytes, ragged_size(a)));
}

static void assert_same_corpus(const struct corpus *a, const struct corpus *b)
{
    require(b != NULL && a->shape.rows == b->shape.rows && a->longest_line == b->longest_line);
    const struct corpus_type *one = &a->shape.type, *other = &b->shape.type;
    require(one->content == other->content && one->columns == other->columns);
    require(one->gram == other->gram && one->ignore_case == other->ignore_case);
    assert_memory_equal(&a->in_all, &b->in_all, sizeof a->in_all);
    assert_memory_equal(&a->in_a_block, &b->in_a_block, sizeof a->in_a_block);
    for (int part = 0; part < CORPUS_PARTS; part++) {
        require(a->shape.part_size[part] == b->shape.part_size[part]);
        require(are_same(a->parts[part], b->parts[part], a->shape.part_size[part]));
    }
    assert_same_runs(&a->lexicon.terms, &b->lexicon.terms);
    assert_same_runs(&a->lines, &b->lines);
}

void assert_same_rows(const struct dataset *a, const struct dataset *b)
{
    assert_int_equal(a->generation, b->generation);
    assert_int_equal(a->space.type, b->space.type);
    assert_int_equal(a->space.metric, b->space.metric);
    require(a->space.dimensions == b->space.dimensions);
    assert_ptr_equal(b->space.periods, b->periods);
    require((a->periods == NULL) == (b->periods == NULL));
    if (a->periods != NULL)
        assert_memory_equal(a->periods, b->periods, a->space.dimensions * sizeof(double));
    assert_string_equal(a->coordinate_unit, b->coordinate_unit);
    require(a->column_count == b->column_count);
    for (size_t i = 0; i < a->column_count; i++)
        assert_string_equal(a->columns[i], b->columns[i]);

    uint32_t rows = dataset_shape(a).rows;
    require(rows == dataset_shape(b).rows && a->is_labelled == b->is_labelled);
    require(!a->is_labelled || are_same(a->labels, b->labels, rows * sizeof *a->labels));
    if (a->kind == &inverted_kind) {
        assert_same_corpus(a->corpus, b->corpus);
        return;
    }
    assert_ptr_equal(a->kind, b->kind);
    assert_int_equal(a->tree->shape.rotated, b->tree->shape.rotated);
    for (size_t row = 0; row < a->tree->rows; row++) {
        double first[MOST_COLUMNS], second[MOST_COLUMNS];
        tree_read_rows(a->tree, row, 1, first);
        tree_read_rows(b->tree, row, 1, second);
        if (b->periods != NULL) /* it may be from an uncentred file */
            space_centre(&b->space, second, 1);
        assert_memory_equal(first, second, tree_row_size(&a->tree->shape));
        assert_int_equal(tree_has_row(a->tree, row), tree_has_row(b->tree, row));
    }
}

bool read_whole(int fd, struct dataset *dataset, unsigned threads, struct error *error)
{
    struct index_header header;
    *dataset = (struct dataset){0};
    return index_file_read_header(fd, &header, dataset, error) &&
           index_file_read_body(fd, &header, dataset, threads, NULL, error);
}
