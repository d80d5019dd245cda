/* The file of one index. docs/storage.md gives its format. Every function blocks.
 *
 * No file is trusted: one that is read without an error is safe to search. A fault of the file or
 * the disk is ERROR_STORAGE, with a message that leaves the file's name to the caller. Setting
 * `cancel`, which may be NULL, makes a call fail soon. */
#ifndef DAEMON_STORE_STORED_H
#define DAEMON_STORE_STORED_H

#include "daemon/index/dataset.h"

/* Into an empty file, which it does not sync. */
bool stored_write(int fd, const struct dataset *dataset, const atomic_bool *cancel,
                  struct error *error);

/* What a file's header tells of the rest. */
struct stored_head {
    struct dataset_shape outline;
    struct prune_stats prune_stats; /* of a tree */
    uint32_t legend_size;           /* of the periods, the unit and the columns' names */
    /* Its periodic axes are in [0, period), as 1.0 stored them. Its tree is then not fit to search,
     * but only to read the points from. */
    bool is_uncentred;
};

/* Fills in all of an empty dataset but its tree or corpus and its labels, so that the caller can
 * claim their memory and compile meanwhile. The file is as long as the header says. After a failure
 * of either call, the dataset is only fit to clear. */
bool stored_read_head(int fd, struct stored_head *head, struct dataset *dataset,
                      struct error *error);

/* Fills in the rest, on `threads` threads of its own. */
bool stored_read_body(int fd, const struct stored_head *head, struct dataset *dataset,
                      unsigned threads, const atomic_bool *cancel, struct error *error);

#endif
