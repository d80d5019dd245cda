/* Where each array of a dataset lies in its file.
 *
 * A file's content is its head and those arrays, with zeros between. It is cut into blocks without
 * regard to them, and a checksum of each block follows it. */
#ifndef DAEMON_STORE_SECTIONS_H
#define DAEMON_STORE_SECTIONS_H

#include "daemon/store/index_file.h"

#define HEADER_SIZE 128
#define BLOCK_SIZE ((size_t)256 << 10) /* which stays in a core's cache from hash to copy */
#define MAX_SECTIONS 10

struct sections {
    struct section {
        size_t offset, size;
        void *memory; /* or NULL, to pass it over */
    } all[MAX_SECTIONS];
    size_t count;
    size_t size; /* of the content */
};

/* The first is the head, and has no memory. Nor have the others, until the dataset has room for
 * them. */
struct sections sections_of(const struct index_header *head, const struct dataset *dataset);

static inline size_t blocks_in(size_t content_size)
{
    return content_size / BLOCK_SIZE + (content_size % BLOCK_SIZE != 0);
}

size_t sections_block_size(const struct sections *sections, size_t block);

/* From the sections' memory to a block's bytes, and back. */
void sections_gather(const struct sections *sections, size_t block, char *bytes);
void sections_scatter(const struct sections *sections, size_t block, const char *bytes);

#endif
