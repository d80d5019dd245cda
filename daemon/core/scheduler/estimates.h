/* Chooses the device for a batch: the one that should finish it first, were it to wait its turn
 * there. So equal devices share the work, and one that is more than about four times slower than
 * another stands by. Its owner does the locking. */
#ifndef DAEMON_CORE_SCHEDULER_ESTIMATES_H
#define DAEMON_CORE_SCHEDULER_ESTIMATES_H

#include "daemon/engine/engine.h"
#include <stdatomic.h>
#include <stdbool.h>
#include "daemon/engine/batch.h"

#define TIMINGS 16

/* What an index's batches have lately cost on each device. Zeroed knows nothing. */
struct timings {
    struct timing {
        uint32_t kind; /* of batch; see pace.h */
        float cost;
        uint64_t expiry;
    } entries[MAX_DEVICES][TIMINGS];
};

/* `cost` is in any unit that is the same for its kind. The batch took `elapsed`, until `now`. */
void timings_note(struct timings *timings, unsigned device, uint32_t kind, double cost,
                  uint64_t elapsed, uint64_t now);

/* Of candidates, which must not be none, that each have so many batches in hand. */
unsigned dispatch_choose(const struct engine *engine, const struct timings *timings, uint32_t kind,
                         device_set candidates, const unsigned loads[MAX_DEVICES], uint64_t now);

/* How many of an index's queries the device answers in one batch's time. That depends on what they
 * ask, so quick queries say nothing of those with another op, k or reach. Any thread may use
 * it. */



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
