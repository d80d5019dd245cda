/* Whether arrays that came from a file are safe to search. Their shape must be valid. */
#ifndef DAEMON_STORE_AUDIT_H
#define DAEMON_STORE_AUDIT_H

#include "daemon/index/dataset.h"

/* It is not enough that every index is in range. The kernels stay out of padding only because it is
 * infinitely far. A radius list gets the room that a count of whole boxes found, so a box that lied
 * would overrun it, or leave it with ids that have no label. So every box is computed again. The
 * periods must be valid. See index_header for `is_uncentred`. */
bool audit_tree(const struct tree *tree, bool is_uncentred, unsigned threads,
                const atomic_bool *cancel, struct error *error);

/* Here too it is not: a row that scored an item twice could overflow its counter. */
bool audit_corpus(const struct corpus *corpus, unsigned threads, const atomic_bool *cancel,
                  struct error *error);

#endif
