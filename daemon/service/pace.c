#include "daemon/service/pace.h"

#include <xxhash.h>

/* An ask's two paces never share an entry. */
static uint32_t kind_of(const struct ask *ask, bool brief)
{
    return XXH32(&ask->reach, sizeof ask->reach, ask->k) * 2 + brief;
}

uint32_t pace_get(struct paces *paces, const struct ask *ask, bool brief)
{
    uint32_t kind = kind_of(ask, brief);
    uint64_t entry = paces->entries[kind % PACES];
    return entry >> 32 == kind ? (uint32_t)entry : 0;
}

void pace_set(struct paces *paces, const struct ask *ask, bool brief, uint32_t queries)
{
    uint32_t kind = kind_of(ask, brief);
    paces->entries[kind % PACES] = (uint64_t)kind << 32 | queries;
}
