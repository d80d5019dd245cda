#include "daemon/service/pace.h"

#include <xxhash.h>

static uint32_t kind_of(const struct ask *ask)
{
    return XXH32(&ask->reach, sizeof ask->reach, ask->k);
}

uint32_t pace_get(struct paces *paces, const struct ask *ask)
{
    uint32_t kind = kind_of(ask);
    uint64_t entry = paces->entries[kind % PACES];
    return entry >> 32 == kind ? (uint32_t)entry : 0;
}

void pace_set(struct paces *paces, const struct ask *ask, uint32_t queries)
{
    uint32_t kind = kind_of(ask);
    paces->entries[kind % PACES] = (uint64_t)kind << 32 | queries;
}
