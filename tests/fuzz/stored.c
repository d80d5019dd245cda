/* Reads any bytes as a stored file, and uses whatever is accepted as the daemon would. */
#undef NDEBUG
#include <assert.h>
#include <math.h>

#include "daemon/index/inverted/corpus.h"
#include "daemon/store/index_file.h"
#include "tests/stored/forge.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Priors, a lexicon's table, and a flat index's ids and centre are not in the file. */
#define MOST_GROWTH 3
#define MOST_ADDED (CENTRE_SIZE(MAX_DIMENSIONS) * sizeof(double))

static volatile uint64_t sink;

static void use_rows(const struct dataset *dataset)
{
    const struct tree *tree = dataset->tree;
    double row[MAX_DIMENSIONS];
    for (size_t i = 0; i < tree->rows; i++) {
        tree_read_rows(tree, i, 1, row);
        assert(scalar_find_invalid(tree->shape.type, tree->shape.type, row,
                                   tree->shape.dimensions) == tree->shape.dimensions);
    }
    for (size_t i = 0; i < dataset->column_count; i++)
        sink = strlen(dataset->columns[i]);
}

static void use_point(const struct dataset *dataset, size_t position, size_t box)
{
    const struct tree *tree = dataset->tree;
    const struct tree_shape *shape = &tree->shape;
    uint32_t id = ((const uint32_t *)tree->parts[TREE_IDS])[position];
    assert(tree->positions[id] == position);
    if (dataset->is_labelled)
        sink = (uint64_t)dataset->labels[id];

    for (size_t node = box + 1; node > 0; node = (node - 1) / TILE) {
        assert(((const uint32_t *)tree->parts[TREE_BOX_IDS])[node - 1] <= id);
        if (shape->rotated && node > (size_t)shape->first_leaf * TILE)
            continue;
        const void *sides = tree->parts[shape->rotated ? TREE_PLAIN_BOXES : TREE_BOXES];
        for (size_t j = 0; j < shape->dimensions; j++) {
            size_t at = tree_side_at(shape->dimensions, node - 1, j);
            assert(scalar_get(shape->type, sides, at) <= tree_get(tree, position, j));
            assert(scalar_get(shape->type, sides, at + TILE) >= tree_get(tree, position, j));
        }
    }
}

/* As the kernels go: into every box that is not infinitely far. Returns how many points it met. */
static size_t use_node(const struct dataset *dataset, size_t node)
{
    const struct tree *tree = dataset->tree;
    const struct tree_shape *shape = &tree->shape;
    size_t met = 0;
    for (size_t box = node * TILE; box < (node + 1) * TILE; box++) {
        size_t low = tree_side_at(shape->axes, box, 0);
        if (scalar_get(shape->type, tree->parts[TREE_BOXES], low) == INFINITY)
            continue;
        if (node < shape->first_leaf) {
            met += use_node(dataset, box + 1);
            continue;
        }
        size_t first = (box - (size_t)shape->first_leaf * TILE) * TILE;
        for (size_t at = first; at < first + TILE && tree_get(tree, at, 0) != INFINITY; at++, met++)
            use_point(dataset, at, box);
    }
    return met;
}

/* As the kernels go, for an item that spans those keywords. No row may score it twice. */
static void use_keywords(const struct corpus *corpus, size_t block, uint32_t from, uint32_t to)
{
    const uint32_t *starts = corpus->parts[CORPUS_STARTS], *priors = corpus->parts[CORPUS_PRIORS];
    const uint16_t *postings = corpus->parts[CORPUS_POSTINGS];
    uint32_t first = starts[from], end = starts[to];
    uint8_t *scores = calloc(corpus_block_rows(&corpus->shape, block), 1);
    assert(scores != NULL && first <= end);
    for (uint32_t at = first; at < end; at++) {
        scores[postings[at]] += priors == NULL || priors[at] <= first;
        assert(scores[postings[at]] == 1);
    }
    free(scores);
}

static void use_corpus(const struct corpus *corpus)
{
    const struct string word = {"word", 4};
    for (size_t block = 0; block < corpus->shape.blocks; block++) {
        for (size_t column = 0; column < corpus->shape.type.columns; column++) {
            uint32_t first = corpus_first_keyword(corpus, block, column);
            uint32_t end = corpus_first_keyword(corpus, block, column + 1);
            uint32_t span = corpus->shape.type.content == CORPUS_OF_INTEGERS ? end - first : 1;
            for (; first < end; first += span)
                use_keywords(corpus, block, first, first + span);
        }
    }
    sink = lexicon_find(&corpus->lexicon, word);
    for (uint32_t row = 0; row < corpus->lines.count; row++)
        sink = rerank(corpus, word, &(struct rerank_candidate){row, 1, 0}, 1, 1);
}

static void use(const struct dataset *dataset)
{
    const struct tree *tree = dataset->tree;
    if (dataset->kind == &inverted_kind) {
        use_corpus(dataset->corpus);
        return;
    }
    use_rows(dataset);
    if (tree->shape.flat) {
        for (uint32_t position = 0; position < tree->shape.points; position++)
            assert(tree->positions[((const uint32_t *)tree->parts[TREE_IDS])[position]] ==
                   position);
        return;
    }
    assert(use_node(dataset, 0) == tree->shape.points);
    for (size_t plane = 1; plane < (size_t)1 << tree->shape.split_levels; plane++) {
        double axis = scalar_get(tree->shape.type, tree->parts[TREE_SPLITS], 2 * plane + 1);
        assert((uint32_t)axis < tree->shape.axes);
    }
}

static void try_file(const uint8_t *bytes, size_t size)
{
    struct index_header header;
    struct dataset dataset = {0};
    struct error error;
    int fd = forge_file(bytes, size);
    bool ok = index_file_read_header(fd, &header, &dataset, &error);
    assert(!ok || dataset_shape_host_size(&header.shape) <= MOST_GROWTH * size + MOST_ADDED);
    if (ok && index_file_read_body(fd, &header, &dataset, 1, NULL, &error))
        use(&dataset);
    else
        assert(error.code == ERROR_STORAGE);
    dataset_clear(&dataset);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    uint8_t *sealed = malloc(size + 1);
    assert(sealed != NULL);
    memcpy(sealed, bytes, size);
    forge_seal(sealed, size);
    try_file(bytes, size);
    try_file(sealed, size);
    free(sealed);
    return 0;
}
