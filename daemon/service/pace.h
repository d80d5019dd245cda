/* How many of an index's queries the device answers in one batch's time. That depends on what they
 * ask, so quick queries say nothing of those with another k or reach. Any thread may use it. */
#ifndef DAEMON_SERVICE_PACE_H
#define DAEMON_SERVICE_PACE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "kernels/layout.h"

#define PACES 64

/* Zeroed knows nothing. It forgets one kind of ask to make room for another. */
struct paces {
    _Atomic uint64_t entries[PACES]; /* a hash of the kind, over its pace */
};

/* 0 if it is not known. Brief batches have paces of their own, being more overhead. */
uint32_t pace_get(struct paces *paces, const struct ask *ask, bool brief);
void pace_set(struct paces *paces, const struct ask *ask, bool brief, uint32_t queries);

#endif
