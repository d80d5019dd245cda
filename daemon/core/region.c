#include "daemon/core/region.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Touching a page beyond the end of a file raises SIGBUS, so its size must never change. */
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static bool claim(struct regions *all, size_t size, uint64_t limit, struct error *error)
{
    uint64_t before = all->size;
    do {
        if (size > limit || before > limit - size)
            return FAIL(error, ERROR_BUSY,
                        "the server is busy: regions would pass the limit of %" PRIu64
                        " bytes (--max-queue)",
                        limit);
    } while (!atomic_compare_exchange_weak(&all->size, &before, before + size));
    return true;
}

static char *map_memfd(size_t size, int *fd, struct error *error)
{
    char *bytes = MAP_FAILED;
    *fd = memfd_create("knnd-region", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd >= 0 && ftruncate(*fd, (off_t)size) == 0 && fcntl(*fd, F_ADD_SEALS, SEALS) == 0)
        bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (bytes != MAP_FAILED) {
        madvise(bytes, size, MADV_DONTFORK); /* a driver may fork its linker */
        return bytes;
    }
    error_set(error, ERROR_NO_MEMORY, "cannot make a region: %s", strerror(errno));
    if (*fd >= 0)
        close(*fd);
    return NULL;
}

static void unmap(struct job *job)
{
    struct region *region = CONTAINER_OF(job, struct region, unmap);
    struct shared_memory *memory = &region->memory;
    for (unsigned device = 0; device < MAX_DEVICES; device++) {
        if (memory->pins[device] != NULL)
            memory->pins[device]->release(memory->pins[device]);
    }
    munmap(memory->bytes, memory->size);
    region->all->size -= memory->size;
    free(region);
}

struct region *region_create(struct regions *all, size_t size, uint64_t limit, int *fd,
                             struct error *error)
{
    if (!claim(all, size, limit, error))
        return NULL;
    struct region *region = malloc(sizeof *region);
    char *bytes = region != NULL ? map_memfd(size, fd, error) : NULL;
    if (bytes != NULL) {
        *region = (struct region){{bytes, size, .lock = PTHREAD_MUTEX_INITIALIZER},
                                  all,
                                  .references = 1,
                                  .unmap.run = unmap};
        return region;
    }
    if (region == NULL)
        error_no_memory(error);
    free(region);
    all->size -= size;
    return NULL;
}

struct region *region_retain(struct region *region)
{
    if (region != NULL)
        region->references++;
    return region;
}

void region_release(struct region *region)
{
    if (region != NULL && --region->references == 0)
        pool_submit(region->all->reaper, &region->unmap);
}

void *room_take(struct room *room, size_t size)
{
    size_t offset = roundup(room->next, ROOM_ALIGNMENT);
    if (room->region == NULL || offset > room->end || size > room->end - offset)
        return NULL;
    room->next = offset + size;
    return room->region->memory.bytes + offset;
}
