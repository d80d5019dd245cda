/* The memory that indexes have claimed, against its limits. Its owner does the locking. */
#ifndef DAEMON_CORE_CATALOGUE_LEDGER_H
#define DAEMON_CORE_CATALOGUE_LEDGER_H

#include "base/error.h"
#include "daemon/engine/placement.h"
#include "daemon/index/dataset.h"

/* In bytes. */
struct claim {
    uint64_t devices[MAX_DEVICES], host;
};

struct ledger {
    struct claim limit, taken;
};

uint64_t claim_on_devices(const struct claim *claim);

/* The most that a claim may become. One that does not grow always may. */
struct claim ledger_room(const struct ledger *ledger, const struct claim *held);

void ledger_change(struct ledger *ledger, struct claim *held, const struct claim *wanted);

/* Of "device" or "host" memory. */
struct shortage {
    const char *memory;
    uint64_t wanted, room, limit;
    bool is_final;                       /* it would not fit even alone */
    const struct dataset_shape *outline; /* of what wants it */
    bool replaces;                       /* another index, which holds some */
};

/* Returns false. */
bool ledger_refuse(const struct shortage *shortage, struct error *error);

#endif
