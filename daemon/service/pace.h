/* How many of an index's queries the device answers in one batch's time. That depends on what they
 * ask, so quick queries say nothing of those with another op, k or reach. Any thread may use
 * it. */
#ifndef DAEMON_SERVICE_PACE_H
#define DAEMON_SERVICE_PACE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "daemon/engine/batch.h"

#define PACES 64

/* Zeroed knows nothing. It forgets one kind of ask to make room for another. */
struct paces {
    _Atomic uint64_t entries[PACES]; /* a hash of the kind, over its pace */
};

/* Brief batches have paces of their own, being more overhead. */
uint32_t pace_kind(const struct op *op, const struct query_group *ask, bool brief);

/* 0 if it is not known. */
uint32_t pace_get(struct paces *paces, uint32_t kind);
void pace_set(struct paces *paces, uint32_t kind, uint32_t queries);

#endif
