/* Runs of bytes of any lengths, end to end. */
#ifndef DAEMON_INDEX_MATCH_RAGGED_H
#define DAEMON_INDEX_MATCH_RAGGED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Borrowed, and not ended by a NUL. */
struct string {
    const char *bytes;
    size_t size;
};

/* Zeroed is empty, but only has arrays once room is made. */
struct ragged {
    uint32_t count;
    uint64_t *starts; /* [run], and then the end */
    char *bytes;
    size_t start_capacity, byte_capacity;
};

static inline uint64_t ragged_size(const struct ragged *ragged)
{
    return ragged->starts != NULL ? ragged->starts[ragged->count] : 0;
}

static inline struct string ragged_at(const struct ragged *ragged, size_t run)
{
    return (struct string){ragged->bytes + ragged->starts[run],
                           ragged->starts[run + 1] - ragged->starts[run]};
}

/* For so many runs and bytes in all. Returns false if memory is short. */
bool ragged_make_room(struct ragged *ragged, size_t runs, size_t bytes);

/* Returns where the new run's bytes go, or NULL if memory is short. */
void *ragged_add(struct ragged *ragged, size_t size);

/* Gives back the room that it has to spare. */
void ragged_trim(struct ragged *ragged);

void ragged_clear(struct ragged *ragged);

#endif
