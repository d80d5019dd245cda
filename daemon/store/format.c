#include "daemon/store/format.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "daemon/store/disk.h"

#define MAX_COLUMN_NAME 255
#define MAX_NAMES_SIZE ((64 << 10) + MAX_DIMENSIONS)
#define MAX_METADATA_SIZE (MAX_DIMENSIONS * sizeof(double) + MAX_UNIT_LENGTH + 1 + MAX_NAMES_SIZE)

/* A large array starts on a page, so that it can be mapped. Small ones would only waste theirs. */
#define PAGE_ALIGNMENT 4096
#define SMALL_ALIGNMENT 128

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "no header can make a size wrap");

bool needs_newer_knnd(struct error *error, const char *what, uint64_t code)
{
    return FAIL(error, ERROR_STORAGE,
                "the file needs a newer knnd: this one does not know %s %" PRIu64, what, code);
}

/* ---- The header ---- */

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

size_t metadata_size(const struct dataset *dataset)
{
    size_t size = periods_size(&dataset->space) + unit_size(dataset);
    for (size_t i = 0; i < dataset->column_count; i++)
        size += strlen(dataset->columns[i]) + 1;
    return size;
}

void metadata_encode(const struct dataset *dataset, unsigned char *bytes)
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

/* ---- The arrays ---- */

void sections_append(struct sections *sections, size_t size, void *memory)
{
    if (size == 0)
        return;
    size_t alignment = size >= PAGE_ALIGNMENT ? PAGE_ALIGNMENT : SMALL_ALIGNMENT;
    size_t offset = (sections->size + alignment - 1) / alignment * alignment;
    sections->all[sections->count++] = (struct section){offset, size, memory};
    sections->size = offset + size;
}
