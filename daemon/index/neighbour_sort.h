/* Sorts neighbours by (key, id) on the host, for rows that are too long for one work-group. */
#ifndef DAEMON_INDEX_NEIGHBOUR_SORT_H
#define DAEMON_INDEX_NEIGHBOUR_SORT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/scalar.h"

/* Its key is the bits of a float that is not negative, and so sorts as an integer. */
struct neighbour {
    uint64_t key;
    uint32_t id;
};

/* Neighbours as a batch holds them. */
struct neighbour_row {
    enum scalar type; /* of the keys */
    void *keys;
    uint32_t *ids;
};

static inline struct neighbour neighbour_at(struct neighbour_row row, size_t nth)
{
    return (struct neighbour){row.type == SCALAR_F32 ? ((uint32_t *)row.keys)[nth]
                                                     : ((uint64_t *)row.keys)[nth],
                              row.ids[nth]};
}

static inline void neighbour_set(struct neighbour_row row, size_t nth, struct neighbour neighbour)
{
    if (row.type == SCALAR_F32)
        ((uint32_t *)row.keys)[nth] = (uint32_t)neighbour.key;
    else
        ((uint64_t *)row.keys)[nth] = neighbour.key;
    row.ids[nth] = neighbour.id;
}

static inline bool neighbour_before(struct neighbour one, struct neighbour other)
{
    return one.key < other.key || (one.key == other.key && one.id < other.id);
}

/* The bytes of scratch that a sort needs for each neighbour. */
#define NEIGHBOUR_SORT_BYTES (sizeof(uint64_t) + sizeof(uint32_t))

/* Sorts those before the first id of NO_ID, of at most `room`, in linear time. Returns how many. */
uint32_t neighbour_sort(struct neighbour_row row, uint32_t room, void *scratch);

#endif
