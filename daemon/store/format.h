/* The parts of an index's file, for the store's own use. docs/storage.md gives the format.
 *
 * A file's content is a header of fixed size, its metadata (periods, unit and column names), and
 * its arrays, with zeros between. The content is cut into blocks without regard to those, and the
 * blocks' checksums follow it. Each kind of index is one `struct file_kind`. */
#ifndef DAEMON_STORE_FORMAT_H
#define DAEMON_STORE_FORMAT_H

#include "daemon/store/index_file.h"

/* For `return DAMAGED(error, "why", ...)`, of a file whose content is wrong. */
#define DAMAGED(error, ...) FAIL(error, ERROR_STORAGE, "the file is damaged: " __VA_ARGS__)

/* Fails because the file has a code from a later version. */
bool needs_newer_knnd(struct error *error, const char *what, uint64_t code);

/* ---- The header and the metadata ---- */

/* The file's first bytes, as they lie there. The host is little-endian too. */
struct file_header {
    unsigned char magic[8];
    uint32_t version, kind;
    uint64_t content_size, generation, rows;
    uint64_t entries; /* points or postings */
    uint32_t dimensions, type;
    union {
        uint32_t metric, gram;
    };
    uint32_t flags;
    union {
        struct {
            double leaves, tiles, margin_tiles, largest_margin;
        };
        struct {
            uint64_t keywords, terms, term_bytes, line_bytes;
        };
    };
    uint32_t revision, reserved[2], metadata_size;
    uint64_t metadata_sum, header_sum;
};

#define HEADER_SIZE 128
_Static_assert(sizeof(struct file_header) == HEADER_SIZE, "the header has no padding");

enum header_flag {
    PERIODIC = 1,
    ROTATED = 2,
    LABELLED = 4,
    MULTIVALUED = 8,
    CENTRED = 16,
    HAS_UNIT = 32,
    IGNORES_CASE = 64,
    WIDENED = 128,
};

bool header_check_dimensions(const struct file_header *header, struct error *error);

/* Fills in the dataset's periods, unit and column names. Any space must be set. */
bool metadata_read(int fd, const struct file_header *header, size_t columns,
                   struct dataset *dataset, struct error *error);

/* ---- The arrays ---- */

#define MAX_SECTIONS 10

/* Where each array lies in the file. */
struct sections {
    struct section {
        size_t offset, size;
        void *memory; /* or NULL, to pass it over */
    } all[MAX_SECTIONS];
    size_t count;
    size_t size; /* of the content */
};

/* Adds an array at the next aligned offset. An empty one takes no room. */
void sections_append(struct sections *sections, size_t size, void *memory);

/* ---- Kinds of index ---- */

struct file_kind {
    const struct index_kind *index_kind;
    uint32_t code;
    unsigned flags; /* those that its files may have, besides LABELLED */

    /* Writes the kind's own fields, and returns its flags. */
    unsigned (*encode)(struct file_header *header, const struct dataset *dataset);
    /* Checks those fields, sets the shape from them, and reads the metadata. */
    bool (*decode)(int fd, const struct file_header *header, struct index_header *decoded,
                   struct dataset *dataset, struct error *error);
    /* Appends its arrays, which have no memory until the dataset is allocated. */
    void (*list_sections)(struct sections *sections, const struct dataset_shape *shape,
                          const struct dataset *dataset);
    /* Leaves only the sections to be filled. Returns false if memory is short. */
    bool (*allocate)(const struct index_header *header, struct dataset *dataset);
    /* Checks that the arrays are safe to search, and derives whatever is not stored. */
    bool (*validate)(const struct index_header *header, struct dataset *dataset, unsigned threads,
                     const atomic_bool *cancel, struct error *error);
};

extern const struct file_kind kdtree_file, flat_file, inverted_file;

/* What both kinds of points have in their header and metadata. The second also checks the counts of
 * rows and points. */
unsigned space_encode(struct file_header *header, const struct dataset *dataset);
bool space_decode(int fd, const struct file_header *header, struct dataset *dataset,
                  struct error *error);

#endif
