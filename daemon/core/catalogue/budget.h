/* The memory that indexes have claimed, against its limits. Its owner does the locking. */
#ifndef DAEMON_CORE_CATALOGUE_BUDGET_H
#define DAEMON_CORE_CATALOGUE_BUDGET_H

#include "base/error.h"
#include "daemon/engine/placement.h"
#include "daemon/index/dataset.h"

/* In bytes. */
struct reservation {
    uint64_t devices[MAX_DEVICES], host;
};

struct memory_budget {
    struct reservation limit, taken;
};

uint64_t reservation_on_devices(const struct reservation *reservation);

/* The most that a claim may become. One that does not grow always may. */
struct reservation budget_available(const struct memory_budget *budget,
                                    const struct reservation *held);

void budget_change(struct memory_budget *budget, struct reservation *held,
                   const struct reservation *wanted);

/* Of "device" or "host" memory. */
struct oom_info {
    const char *memory;
    uint64_t wanted, room, limit;
    bool is_final;                     /* it would not fit even alone */
    const struct dataset_shape *shape; /* of what wants it */
    bool replaces;                     /* another index, which holds some */
};

/* Returns false. */
bool ledger_refuse(const struct oom_info *oom, struct error *error);

#endif
