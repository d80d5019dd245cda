/* A tree cut into chunks, for a device that cannot hold it in one piece.
 *
 * A chunk is an aligned run of leaves, a power of two of them but for the last. That makes it a
 * subtree, so with nodes of its own above those leaves it is a tree like any other, and the same
 * kernels search it. */
#ifndef DAEMON_INDEX_KDTREE_CHUNK_H
#define DAEMON_INDEX_KDTREE_CHUNK_H

#include "daemon/index/kdtree/tree.h"

/* Bytes that belong at `offset` in one of a chunk's arrays. */
struct byte_range {
    enum tree_part part;
    size_t offset, size;
    const void *bytes;
};

#define MAX_BYTE_RANGES 8

/* A chunk borrows from its tree. */
struct chunk {
    struct tree_shape shape;
    struct byte_range byte_ranges[MAX_BYTE_RANGES]; /* all that a search reads, once it is routed */
    unsigned byte_range_count;
    void *top_nodes; /* the nodes above the leaves */
};

/* `leaves` is that of a full chunk, here and below. */
static inline uint32_t chunk_count(const struct tree_shape *whole, uint32_t leaves)
{
    return (whole->leaves - 1) / leaves + 1;
}

/* No array of any chunk is larger than that of the first. */
struct tree_shape chunk_shape(const struct tree_shape *whole, uint32_t leaves, uint32_t nth);

/* Returns false if memory is short. The chunk must be cleared even so. */
bool chunk_cut(struct chunk *chunk, const struct tree *tree, uint32_t leaves, uint32_t nth);
void chunk_clear(struct chunk *chunk);

/* The top tree is a tree without points. It has the whole tree's planes and axes, and box n,
 * counted through all its nodes, encloses chunk n. Returns NULL if memory is short. */
struct tree_shape chunk_top_tree_shape(const struct tree_shape *whole, uint32_t leaves);
struct tree *chunk_top_tree(const struct tree *tree, uint32_t leaves);

#endif
