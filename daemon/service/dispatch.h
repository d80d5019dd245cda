/* Chooses the device for a batch: the one that should finish it first, were it to wait its turn
 * there. So equal devices share the work, and one that is more than about four times slower than
 * another stands by. Its owner does the locking. */
#ifndef DAEMON_SERVICE_DISPATCH_H
#define DAEMON_SERVICE_DISPATCH_H

#include "daemon/engine/engine.h"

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

#endif
