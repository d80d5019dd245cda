#include "daemon/index/match/ragged.h"

#include <stdlib.h>
#include <sys/param.h>

static bool resize_starts(struct ragged *ragged, size_t capacity)
{
    uint64_t *starts = realloc(ragged->starts, capacity * sizeof *starts);
    if (starts == NULL)
        return false;
    starts[0] = 0;
    ragged->starts = starts;
    ragged->start_capacity = capacity;
    return true;
}

static bool resize_bytes(struct ragged *ragged, size_t capacity)
{
    char *bytes = realloc(ragged->bytes, capacity);
    if (bytes == NULL)
        return false;
    ragged->bytes = bytes;
    ragged->byte_capacity = capacity;
    return true;
}

static size_t grown(size_t capacity, size_t needed)
{
    return MAX(needed, capacity + capacity / 2);
}

bool ragged_make_room(struct ragged *ragged, size_t runs, size_t bytes)
{
    return (runs < ragged->start_capacity ||
            resize_starts(ragged, grown(ragged->start_capacity, runs + 1))) &&
           (bytes < ragged->byte_capacity ||
            resize_bytes(ragged, grown(ragged->byte_capacity, bytes + 1)));
}

void *ragged_add(struct ragged *ragged, size_t size)
{
    uint64_t start = ragged_size(ragged);
    if (!ragged_make_room(ragged, (size_t)ragged->count + 1, start + size))
        return NULL;
    ragged->starts[++ragged->count] = start + size;
    return ragged->bytes + start;
}

void ragged_trim(struct ragged *ragged)
{
    resize_bytes(ragged, ragged_size(ragged) + 1);
    resize_starts(ragged, (size_t)ragged->count + 1);
}

void ragged_clear(struct ragged *ragged)
{
    free(ragged->starts);
    free(ragged->bytes);
    *ragged = (struct ragged){0};
}
