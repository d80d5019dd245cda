#include "daemon/service/pace.h"

#include <xxhash.h>

/* An ask's two paces never share an entry. */
uint32_t pace_kind(const struct op *op, const struct query_group *ask, bool brief)
{
    return XXH32(&ask->max_key, sizeof ask->max_key, ask->k * OP_COUNT + op->id) * 2 + brief;
}

uint32_t pace_get(struct paces *paces, uint32_t kind)
{
    uint64_t entry = paces->entries[kind % PACES];
    return entry >> 32 == kind ? (uint32_t)entry : 0;
}

void pace_set(struct paces *paces, uint32_t kind, uint32_t queries)
{
    paces->entries[kind % PACES] = (uint64_t)kind << 32 | queries;
}
