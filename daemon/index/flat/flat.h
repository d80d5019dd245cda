/* A flat index: points that no tree would prune, in the order of their rows. A device scans them
 * all, through an int8 copy that it makes itself, around the index's centre. */
#ifndef DAEMON_INDEX_FLAT_FLAT_H
#define DAEMON_INDEX_FLAT_FLAT_H

#include "daemon/index/kdtree/tree.h"

/* Whether the int8 filter has a margin for that space. */
bool flat_is_possible(const struct space *space);

/* Whether any points of that space make a flat index. */
bool flat_is_certain(const struct space *space, enum tristate flatness);

/* Whether these points do. The same points always give the same answer. */
bool flat_is_chosen(const struct points *points, enum tristate flatness);

struct tree_shape flat_shape(const struct space *space, uint32_t points);

/* The rows of the int8 copy, and its bytes. With few dimensions, that is the largest array. */
static inline size_t flat_padded_points(const struct tree_shape *shape)
{
    return roundup((size_t)shape->points, PANEL);
}

static inline size_t flat_codes_size(const struct tree_shape *shape)
{
    return flat_padded_points(shape) * CODE_COLUMNS(shape->dimensions);
}

/* Copies the points. */
struct tree *flat_build(const struct points *points, unsigned threads, struct error *error);

/* As flat_build(), but on success it takes the points' values, which stay where they are. The table
 * is then only fit to clear. */
struct tree *flat_adopt(struct points *points, unsigned threads, struct error *error);

/* Derives the centre, extent and statistics from the points. */
bool flat_measure(struct tree *flat, unsigned threads, struct error *error);

#endif
