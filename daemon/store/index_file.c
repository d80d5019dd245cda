#include "daemon/store/index_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/pool.h"
#include "base/resources.h"
#include "base/text.h"
#include "daemon/store/disk.h"
#include "daemon/store/format.h"

#define VERSION 1
#define BLOCK_SIZE ((size_t)256 << 10) /* which stays in a core's cache from hash to copy */

#define MAX_COLUMN_NAME 255
#define MAX_NAMES_SIZE ((256 << 10) + MAX_DIMENSIONS)
#define MAX_METADATA_SIZE (MAX_DIMENSIONS * sizeof(double) + MAX_UNIT_LENGTH + 1 + MAX_NAMES_SIZE)

/* A large array starts on a page, so that it can be mapped. Small ones would only waste theirs. */
#define PAGE_ALIGNMENT 4096
#define SMALL_ALIGNMENT 128

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "no header can make a size wrap");

/* As in PNG, the magic does not survive a transfer as text. */
static const unsigned char magic[8] = {0x89, 'K', 'N', 'N', 'D', '\r', '\n', 0x1a};

static const struct file_kind *const file_kinds[INDEX_KINDS] = {
    [INDEX_KDTREE] = &kdtree_file,
    [INDEX_FLAT] = &flat_file,
    [INDEX_INVERTED] = &inverted_file,
};

bool needs_newer_knnd(struct error *error, const char *what, uint64_t code)
{
    return FAIL(error, ERROR_STORAGE,
                "the file needs a newer knnd: this one does not know %s %" PRIu64, what, code);
}

bool header_check_dimensions(const struct file_header *header, struct error *error)
{
    return (header->dimensions > 0 && header->dimensions <= MAX_DIMENSIONS) ||
           DAMAGED(error, "it has %u dimensions", header->dimensions);
}

/* ---- The metadata ---- */

static size_t periods_size(const struct space *space)
{
    return space->periods != NULL ? space->dimensions * sizeof(double) : 0;
}

static size_t unit_size(const struct dataset *dataset)
{
    size_t length = strlen(dataset->coordinate_unit);
    return length > 0 ? length + 1 : 0;
}

static size_t metadata_size(const struct dataset *dataset)
{
    size_t size = periods_size(&dataset->space) + unit_size(dataset);
    for (size_t i = 0; i < dataset->column_count; i++)
        size += strlen(dataset->columns[i]) + 1;
    return size;
}

static void metadata_encode(const struct dataset *dataset, unsigned char *bytes)
{
    const struct space *space = &dataset->space;
    if (space->periods != NULL)
        bytes = mempcpy(bytes, space->periods, periods_size(space));
    bytes = mempcpy(bytes, dataset->coordinate_unit, unit_size(dataset));
    for (size_t i = 0; i < dataset->column_count; i++)
        bytes = mempcpy(bytes, dataset->columns[i], strlen(dataset->columns[i]) + 1);
}

static bool decode_periods(const char *metadata, size_t size, struct dataset *dataset,
                           struct error *error)
{
    struct space *space = &dataset->space;
    size_t needed = space->dimensions * sizeof(double);
    if (size < needed)
        return DAMAGED(error, "it lacks its periods");
    dataset->periods = malloc(needed);
    if (dataset->periods == NULL)
        return error_no_memory(error);
    memcpy(dataset->periods, metadata, needed);

    /* They must be what a load would accept, and already rounded. */
    struct error ignored;
    struct space given;
    space->periods = dataset->periods;
    if (!space_init(&given, space->metric, space_given_type(space), space_columns(space),
                    dataset->periods, &ignored) ||
        memcmp(dataset->periods, metadata, needed) != 0)
        return DAMAGED(error, "its periods do not suit its type and metric");
    return true;
}

static bool decode_unit(const char *text, size_t size, struct dataset *dataset, struct error *error)
{
    size_t length = strnlen(text, size);
    return (length > 0 && length < size && dataset_set_unit(dataset, text, &(struct error){0})) ||
           DAMAGED(error, "it has no valid coordinate unit");
}

static bool decode_names(char *text, size_t size, size_t count, struct dataset *dataset,
                         struct error *error)
{
    if (size == 0)
        return true;
    char *names[MAX_DIMENSIONS];
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        names[i] = text + at;
        size_t length = strnlen(names[i], size - at);
        if (length == size - at || length > MAX_COLUMN_NAME || !text_is_plain(names[i]))
            return DAMAGED(error, "column %zu has no valid name", i);
        at += length + 1;
    }
    if (at != size || size > MAX_NAMES_SIZE)
        return DAMAGED(error, "its columns' names are too many or too long");
    return dataset_name_columns(dataset, names, count, error);
}

bool metadata_read(int fd, const struct file_header *header, size_t columns,
                   struct dataset *dataset, struct error *error)
{
    size_t size = header->metadata_size;
    if (size > MAX_METADATA_SIZE || HEADER_SIZE + size > header->content_size)
        return DAMAGED(error, "its legend is too long");
    char *metadata = malloc(size + 1);
    if (metadata == NULL)
        return error_no_memory(error);

    bool ok = disk_read(fd, metadata, size, HEADER_SIZE, error);
    if (ok && header->metadata_sum != XXH3_64bits(metadata, size))
        ok = DAMAGED(error, "its legend fails its checksum");
    if (ok && header->flags & PERIODIC)
        ok = decode_periods(metadata, size, dataset, error);
    size_t used = periods_size(&dataset->space);
    if (ok && header->flags & HAS_UNIT)
        ok = decode_unit(metadata + used, size - used, dataset, error);
    used += unit_size(dataset);
    ok = ok && decode_names(metadata + used, size - used, columns, dataset, error);
    free(metadata);
    return ok;
}

/* ---- Sections and blocks ---- */

void sections_append(struct sections *sections, size_t size, void *memory)
{
    if (size == 0)
        return;
    size_t alignment = size >= PAGE_ALIGNMENT ? PAGE_ALIGNMENT : SMALL_ALIGNMENT;
    size_t offset = (sections->size + alignment - 1) / alignment * alignment;
    sections->all[sections->count++] = (struct section){offset, size, memory};
    sections->size = offset + size;
}

/* The first is the header with the metadata, and has no memory. */
static struct sections sections_of(const struct index_header *header, const struct dataset *dataset)
{
    const struct dataset_shape *shape = &header->shape;
    struct sections sections = {0};
    sections_append(&sections, HEADER_SIZE + (size_t)header->metadata_size, NULL);
    file_kinds[shape->kind->id]->list_sections(&sections, shape, dataset);
    if (dataset->is_labelled)
        sections_append(&sections, shape->rows * sizeof(int64_t), dataset->labels);
    return sections;
}

static size_t blocks_in(size_t content_size)
{
    return content_size / BLOCK_SIZE + (content_size % BLOCK_SIZE != 0);
}

static size_t sections_block_size(const struct sections *sections, size_t block)
{
    return MIN(sections->size - block * BLOCK_SIZE, BLOCK_SIZE);
}

/* The part of a section that is in a block, with its offset in the block. It may be empty. */
static struct section overlap(struct section section, size_t block)
{
    size_t start = block * BLOCK_SIZE, first = MAX(section.offset, start);
    size_t end = MIN(section.offset + section.size, start + BLOCK_SIZE);
    if (section.memory == NULL || first >= end)
        return (struct section){0};
    return (struct section){first - start, end - first,
                            (char *)section.memory + (first - section.offset)};
}

static void sections_gather(const struct sections *sections, size_t block, char *bytes)
{
    memset(bytes, 0, sections_block_size(sections, block));
    for (size_t i = 0; i < sections->count; i++) {
        struct section part = overlap(sections->all[i], block);
        if (part.memory != NULL)
            memcpy(bytes + part.offset, part.memory, part.size);
    }
}

static void sections_scatter(const struct sections *sections, size_t block, const char *bytes)
{
    for (size_t i = 0; i < sections->count; i++) {
        struct section part = overlap(sections->all[i], block);
        if (part.memory != NULL)
            memcpy(part.memory, bytes + part.offset, part.size);
    }
}

/* A file's blocks on their way in or out. */
struct block_io {
    int fd;
    struct sections sections;
    size_t blocks;
    uint64_t *sums; /* [block] */
};

static size_t sums_size(const struct block_io *io)
{
    return io->blocks * sizeof *io->sums;
}

/* The caller frees `sums`. */
static bool block_io_init(struct block_io *io, int fd, const struct index_header *header,
                          const struct dataset *dataset, struct error *error)
{
    *io = (struct block_io){.fd = fd, .sections = sections_of(header, dataset)};
    io->blocks = blocks_in(io->sections.size);
    io->sums = malloc(sums_size(io));
    return io->sums != NULL || error_no_memory(error);
}

/* ---- Writing ---- */

/* Returns the header and the metadata, to free; or NULL if memory is short. */
static void *encode_header(const struct dataset *dataset, uint32_t rows, size_t content_size)
{
    size_t size = metadata_size(dataset);
    struct file_header *header = calloc(1, HEADER_SIZE + size);
    if (header == NULL)
        return NULL;
    metadata_encode(dataset, (unsigned char *)(header + 1));

    const struct file_kind *kind = file_kinds[dataset->kind->id];
    memcpy(header->magic, magic, sizeof magic);
    header->version = VERSION;
    header->kind = kind->code;
    header->content_size = content_size;
    header->generation = dataset->generation;
    header->rows = rows;
    header->flags = kind->encode(header, dataset) | dataset->is_labelled * LABELLED;
    header->revision = dataset->revision;
    header->metadata_size = (uint32_t)size;
    header->metadata_sum = XXH3_64bits(header + 1, size);
    header->header_sum = XXH3_64bits(header, offsetof(struct file_header, header_sum));
    return header;
}

static bool write_block(const void *context, size_t block, void *bytes, struct error *error)
{
    const struct block_io *io = context;
    size_t size = sections_block_size(&io->sections, block);
    sections_gather(&io->sections, block, bytes);
    io->sums[block] = XXH3_64bits(bytes, size);
    return disk_write(io->fd, bytes, size, block * BLOCK_SIZE, error);
}

bool index_file_write(int fd, const struct dataset *dataset, const atomic_bool *cancel,
                      struct error *error)
{
    const struct index_header header = {dataset_shape(dataset),
                                        .metadata_size = (uint32_t)metadata_size(dataset)};
    struct block_io out;
    if (!block_io_init(&out, fd, &header, dataset, error))
        return false;
    void *header_bytes = out.sections.all[0].memory =
        encode_header(dataset, header.shape.rows, out.sections.size);

    /* One thread outruns a disk. */
    const struct parallel_loop loop = {write_block, &out, out.blocks, BLOCK_SIZE, cancel};
    bool ok = (header_bytes != NULL || error_no_memory(error)) && parallel_for(&loop, 1, error) &&
              disk_write(fd, out.sums, sums_size(&out), out.sections.size, error);
    free(header_bytes);
    free(out.sums);
    return ok;
}

/* ---- Reading the header ---- */

static bool check_length(uint64_t length, uint64_t content_size, struct error *error)
{
    if (content_size > INT64_MAX)
        return DAMAGED(error, "no file is as long as its header says");
    uint64_t expected = content_size + blocks_in(content_size) * sizeof(uint64_t);
    if (length != expected)
        return FAIL(error, ERROR_STORAGE, "the file is %s: it has %" PRIu64 " bytes, not %" PRIu64,
                    length < expected ? "truncated" : "too long", length, expected);
    return true;
}

/* Reads it, and checks that this is a whole index file of a known version. */
static bool read_header(int fd, struct file_header *header, size_t *file_size, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return DISK_FAIL(error, "cannot read the file");
    if (!S_ISREG(status.st_mode))
        return FAIL(error, ERROR_STORAGE, "it is not a regular file");
    size_t length = *file_size = (size_t)status.st_size;
    if (!disk_read(fd, header, MIN(length, HEADER_SIZE), 0, error))
        return false;

    if (memcmp(header, magic, MIN(length, sizeof magic)) != 0)
        return FAIL(error, ERROR_STORAGE, "the file is not a knnd index");
    if (length < HEADER_SIZE)
        return FAIL(error, ERROR_STORAGE, "the file is truncated: it has only %zu bytes", length);
    /* The version comes before the checksum, which another version may keep elsewhere. */
    if (header->version > VERSION)
        return needs_newer_knnd(error, "format version", header->version);
    if (header->version == 0)
        return DAMAGED(error, "there is no format version 0");
    if (header->header_sum != XXH3_64bits(header, offsetof(struct file_header, header_sum)))
        return DAMAGED(error, "its header fails its checksum");
    return true;
}

static const struct file_kind *find_kind(uint64_t code)
{
    for (int id = 0; id < INDEX_KINDS; id++) {
        if (file_kinds[id]->code == code)
            return file_kinds[id];
    }
    return NULL;
}

bool index_file_read_header(int fd, struct index_header *decoded, struct dataset *dataset,
                            struct error *error)
{
    struct file_header header;
    size_t length;
    if (!read_header(fd, &header, &length, error))
        return false;
    const struct file_kind *kind = find_kind(header.kind);
    if (kind == NULL)
        return needs_newer_knnd(error, "index kind", header.kind);
    if (!check_length(length, header.content_size, error))
        return false;

    *decoded = (struct index_header){.metadata_size = header.metadata_size};
    dataset->kind = kind->index_kind;
    dataset->is_labelled = header.flags & LABELLED;
    dataset->revision = header.revision;
    dataset->generation = header.generation;
    if (dataset->generation == 0)
        return DAMAGED(error, "it has no generation");
    uint64_t unknown_flags = header.flags & ~(uint64_t)(kind->flags | LABELLED);
    if (unknown_flags != 0)
        return needs_newer_knnd(error, "flags", unknown_flags);
    if (!kind->decode(fd, &header, decoded, dataset, error))
        return false;
    /* So that nothing is allocated that the file does not hold. */
    if (sections_of(decoded, dataset).size != header.content_size)
        return DAMAGED(error, "its length does not suit its points and rows");
    return true;
}

/* ---- Reading the arrays ---- */

static bool read_block(const void *context, size_t block, void *bytes, struct error *error)
{
    const struct block_io *io = context;
    size_t size = sections_block_size(&io->sections, block), offset = block * BLOCK_SIZE;
    if (!disk_read(io->fd, bytes, size, offset, error))
        return false;
    if (XXH3_64bits(bytes, size) != io->sums[block])
        return DAMAGED(error, "bytes %zu to %zu fail their checksum", offset, offset + size - 1);
    sections_scatter(&io->sections, block, bytes);
    return true;
}

bool index_file_read_body(int fd, const struct index_header *header, struct dataset *dataset,
                          unsigned threads, const atomic_bool *cancel, struct error *error)
{
    const struct file_kind *kind = file_kinds[dataset->kind->id];
    if (dataset->is_labelled)
        dataset->labels = pages_allocate(((size_t)header->shape.rows + 1) * sizeof(int64_t));
    if ((dataset->is_labelled && dataset->labels == NULL) || !kind->allocate(header, dataset))
        return error_no_memory(error);
    struct block_io in;
    if (!block_io_init(&in, fd, header, dataset, error))
        return false;
    threads = (unsigned)MIN(threads, in.blocks);

    const struct parallel_loop loop = {read_block, &in, in.blocks, BLOCK_SIZE, cancel};
    bool ok = disk_read(fd, in.sums, sums_size(&in), in.sections.size, error) &&
              parallel_for(&loop, threads, error);
    free(in.sums);
    return ok && kind->validate(header, dataset, threads, cancel, error);
}
