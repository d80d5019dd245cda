#include "daemon/store/index_file.h"

#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/pool.h"
#include "base/resources.h"
#include "daemon/index/kdtree/boxes.h"
#include "daemon/store/audit.h"
#include "daemon/store/disk.h"
#include "daemon/store/head.h"
#include "daemon/store/sections.h"

/* A file's blocks on their way in or out. */
struct transfer {
    int fd;
    struct sections sections;
    size_t blocks;
    uint64_t *sums; /* [block] */
};

static size_t sums_size(const struct transfer *transfer)
{
    return transfer->blocks * sizeof *transfer->sums;
}

/* Free `sums` afterwards. */
static bool transfer_init(struct transfer *transfer, int fd, const struct index_header *head,
                          const struct dataset *dataset, struct error *error)
{
    *transfer = (struct transfer){.fd = fd, .sections = sections_of(head, dataset)};
    transfer->blocks = blocks_in(transfer->sections.size);
    transfer->sums = malloc(sums_size(transfer));
    return transfer->sums != NULL || error_no_memory(error);
}

/* ---- Writing ---- */

static bool write_block(const void *context, size_t block, void *bytes, struct error *error)
{
    const struct transfer *transfer = context;
    size_t size = sections_block_size(&transfer->sections, block);
    sections_gather(&transfer->sections, block, bytes);
    transfer->sums[block] = XXH3_64bits(bytes, size);
    return disk_write(transfer->fd, bytes, size, block * BLOCK_SIZE, error);
}

bool index_file_write(int fd, const struct dataset *dataset, const atomic_bool *cancel,
                      struct error *error)
{
    struct index_header head = head_of(dataset);
    struct transfer out;
    if (!transfer_init(&out, fd, &head, dataset, error))
        return false;
    void *head_bytes = out.sections.all[0].memory = head_encode(&head, dataset);

    /* One thread outruns a disk. */
    const struct parallel_loop loop = {write_block, &out, out.blocks, BLOCK_SIZE, cancel};
    bool ok = (head_bytes != NULL || error_no_memory(error)) && parallel_for(&loop, 1, error) &&
              disk_write(fd, out.sums, sums_size(&out), out.sections.size, error);
    free(head_bytes);
    free(out.sums);
    return ok;
}

/* ---- Reading ---- */

static bool read_block(const void *context, size_t block, void *bytes, struct error *error)
{
    const struct transfer *transfer = context;
    size_t size = sections_block_size(&transfer->sections, block), offset = block * BLOCK_SIZE;
    if (!disk_read(transfer->fd, bytes, size, offset, error))
        return false;
    if (XXH3_64bits(bytes, size) != transfer->sums[block])
        return DAMAGED(error, "bytes %zu to %zu fail their checksum", offset, offset + size - 1);
    sections_scatter(&transfer->sections, block, bytes);
    return true;
}

static bool allocate_tree(const struct index_header *head, struct dataset *dataset)
{
    const struct tree_shape *shape = &head->shape.tree;
    struct tree *tree = dataset->tree = tree_allocate(shape, head->shape.rows);
    if (tree == NULL)
        return false;
    tree->prune_stats = head->prune_stats;
    if (shape->periodic)
        scalar_convert(shape->type, tree->parts[TREE_PERIODS], SCALAR_F64, dataset->periods,
                       shape->dimensions);
    return true;
}

static bool allocate_corpus(const struct corpus_shape *shape, struct dataset *dataset)
{
    struct corpus *corpus = dataset->corpus = corpus_allocate(shape);
    if (corpus == NULL)
        return false;
    corpus->lexicon.terms.count = shape->terms;
    corpus->lines.count = shape->type.content == CORPUS_OF_TEXT ? shape->rows : 0;
    return ragged_make_room(&corpus->lexicon.terms, shape->terms, shape->term_bytes) &&
           ragged_make_room(&corpus->lines, corpus->lines.count, shape->line_bytes);
}

/* All that is left to fill is what the file's sections hold. */
static bool make_room(const struct index_header *head, struct dataset *dataset, struct error *error)
{
    const struct dataset_shape *shape = &head->shape;
    if (!(shape->kind == &inverted_kind ? allocate_corpus(&shape->corpus, dataset)
                                        : allocate_tree(head, dataset)))
        return error_no_memory(error);
    if (!dataset->is_labelled)
        return true;
    dataset->labels = pages_allocate(((size_t)shape->rows + 1) * sizeof *dataset->labels);
    return dataset->labels != NULL || error_no_memory(error);
}

bool index_file_read_body(int fd, const struct index_header *head, struct dataset *dataset,
                          unsigned threads, const atomic_bool *cancel, struct error *error)
{
    struct transfer in;
    if (!make_room(head, dataset, error) || !transfer_init(&in, fd, head, dataset, error))
        return false;
    threads = (unsigned)MIN(threads, in.blocks);

    const struct parallel_loop loop = {read_block, &in, in.blocks, BLOCK_SIZE, cancel};
    bool ok = disk_read(fd, in.sums, sums_size(&in), in.sections.size, error) &&
              parallel_for(&loop, threads, error);
    free(in.sums);
    if (ok && head->shape.kind == &inverted_kind)
        return audit_corpus(dataset->corpus, threads, cancel, error) &&
               corpus_complete(dataset->corpus, error);
    if (!ok || !audit_tree(dataset->tree, head->is_uncentred, threads, cancel, error))
        return false;
    if (!head->is_uncentred)
        boxes_measure_periodic(dataset->tree);
    return true;
}
