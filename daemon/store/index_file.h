/* The file of one index. docs/storage.md gives its format. Every function blocks.
 *
 * No file is trusted: one that is read without an error is safe to search. A fault of the file or
 * the disk is ERROR_STORAGE, with a message that leaves the file's name to the caller. Setting
 * `cancel`, which may be NULL, makes a call fail soon. */
#ifndef DAEMON_STORE_INDEX_FILE_H
#define DAEMON_STORE_INDEX_FILE_H

#include "daemon/index/dataset.h"

/* Writes into an empty file, and does not sync it. */
bool index_file_write(int fd, const struct dataset *dataset, const atomic_bool *cancel,
                      struct error *error);

/* What a file's header tells of the rest. */
struct index_header {
    struct dataset_shape shape;
    struct prune_stats prune_stats; /* of a k-d tree */
    uint32_t metadata_size;         /* of the periods, the unit and the columns' names */
    /* The periodic axes are in [0, period), as 1.0 stored them. The tree is then fit only to read
     * the points from, and not to search. */
    bool is_uncentred;
};

/* Fills in all of an empty dataset but its tree or corpus and its labels, so that the caller can
 * reserve their memory and compile meanwhile. The file is as long as the header says. After a
 * failure of either call, the dataset is only fit to clear. */
bool index_file_read_header(int fd, struct index_header *header, struct dataset *dataset,
                            struct error *error);

/* Fills in the rest of the dataset, on `threads` threads of its own. */
bool index_file_read_body(int fd, const struct index_header *header, struct dataset *dataset,
                          unsigned threads, const atomic_bool *cancel, struct error *error);

#endif
