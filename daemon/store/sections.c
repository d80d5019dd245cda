#include "daemon/store/sections.h"

#include <string.h>
#include <sys/param.h>

/* A large array starts on a page, so that it can be mapped. Small ones would only waste theirs. */
#define PAGE_ALIGNMENT 4096
#define SMALL_ALIGNMENT 128

_Static_assert(TILE == 32 && MAX_AXES == 12 && MAX_SPLIT_LEVELS == 13,
               "stored files have these: another tree needs another version of the format");
_Static_assert(POSTING_BLOCK == 32768, "and another corpus too");
_Static_assert(sizeof(size_t) == sizeof(uint64_t), "no header can make a size wrap");

/* In the file's order. The periods are in its head. */
static const enum tree_part stored_parts[] = {
    TREE_TILES, TREE_IDS, TREE_BOXES, TREE_BOX_IDS, TREE_SPLITS, TREE_BASIS, TREE_PLAIN_BOXES,
};

static void append(struct sections *sections, size_t size, void *memory)
{
    if (size == 0)
        return;
    size_t alignment = size >= PAGE_ALIGNMENT ? PAGE_ALIGNMENT : SMALL_ALIGNMENT;
    size_t offset = (sections->size + alignment - 1) / alignment * alignment;
    sections->all[sections->count++] = (struct section){offset, size, memory};
    sections->size = offset + size;
}

static void append_tree(struct sections *sections, const struct dataset_shape *shape,
                        const struct tree *tree)
{
    for (size_t i = 0; i < sizeof stored_parts / sizeof *stored_parts; i++) {
        enum tree_part part = stored_parts[i];
        append(sections, shape->tree.part_size[part], tree != NULL ? tree->parts[part] : NULL);
    }
    append(sections, shape->rows * sizeof(uint32_t), tree != NULL ? tree->positions : NULL);
}

static void append_ragged(struct sections *sections, size_t runs, size_t bytes,
                          const struct ragged *ragged)
{
    append(sections, (runs + 1) * sizeof *ragged->starts, ragged->starts);
    append(sections, bytes, ragged->bytes);
}

static void append_corpus(struct sections *sections, const struct corpus_shape *shape,
                          const struct corpus *corpus)
{
    static const struct corpus roomless;
    corpus = corpus != NULL ? corpus : &roomless;
    for (enum corpus_part part = 0; part < CORPUS_PRIORS; part++)
        append(sections, shape->part_size[part], corpus->parts[part]);
    if (shape->type.content != CORPUS_OF_INTEGERS)
        append_ragged(sections, shape->terms, shape->term_bytes, &corpus->lexicon.terms);
    if (shape->type.content == CORPUS_OF_TEXT)
        append_ragged(sections, shape->rows, shape->line_bytes, &corpus->lines);
}

struct sections sections_of(const struct index_header *head, const struct dataset *dataset)
{
    const struct dataset_shape *shape = &head->shape;
    struct sections sections = {0};
    append(&sections, HEADER_SIZE + (size_t)head->metadata_size, NULL);
    if (shape->kind == &inverted_kind)
        append_corpus(&sections, &shape->corpus, dataset->corpus);
    else
        append_tree(&sections, shape, dataset->tree);
    if (dataset->is_labelled)
        append(&sections, shape->rows * sizeof(int64_t), dataset->labels);
    return sections;
}

size_t sections_block_size(const struct sections *sections, size_t block)
{
    return MIN(sections->size - block * BLOCK_SIZE, BLOCK_SIZE);
}

/* The part of a section that is in a block, with its offset in that. It may have no memory. */
static struct section overlap(struct section section, size_t block)
{
    size_t start = block * BLOCK_SIZE, first = MAX(section.offset, start);
    size_t end = MIN(section.offset + section.size, start + BLOCK_SIZE);
    if (section.memory == NULL || first >= end)
        return (struct section){0};
    return (struct section){first - start, end - first,
                            (char *)section.memory + (first - section.offset)};
}

void sections_gather(const struct sections *sections, size_t block, char *bytes)
{
    memset(bytes, 0, sections_block_size(sections, block));
    for (size_t i = 0; i < sections->count; i++) {
        struct section part = overlap(sections->all[i], block);
        if (part.memory != NULL)
            memcpy(bytes + part.offset, part.memory, part.size);
    }
}

void sections_scatter(const struct sections *sections, size_t block, const char *bytes)
{
    for (size_t i = 0; i < sections->count; i++) {
        struct section part = overlap(sections->all[i], block);
        if (part.memory != NULL)
            memcpy(part.memory, bytes + part.offset, part.size);
    }
}
