/* Whether a tree's arrays, which came from a file, are safe to search.
 *
 * It is not enough that every index is in range. The kernels stay out of padding only because it is
 * infinitely far. A radius list gets the room that a count of whole boxes found, so a box that lied
 * would overrun it, or leave it with ids that have no label. So every box is computed again. */
#ifndef DAEMON_STORE_AUDIT_H
#define DAEMON_STORE_AUDIT_H

#include "daemon/index/tree.h"

/* The shape and the periods must be valid. */
bool audit_tree(const struct tree *tree, unsigned threads, const atomic_bool *cancel,
                struct error *error);

#endif
