/* The memory that indexes have claimed, against its limits. Its owner does the locking. */
#ifndef DAEMON_SERVICE_LEDGER_H
#define DAEMON_SERVICE_LEDGER_H

#include <stdint.h>

#include "daemon/base/error.h"

/* In bytes. */
struct claim {
    uint64_t device, host;
};

struct ledger {
    struct claim limit, taken;
};

/* Whether a claim may become `wanted`; one that does not grow always may. The error speaks of that
 * many points, and of any index that they would replace. */
bool ledger_allows(const struct ledger *ledger, struct claim held, struct claim wanted,
                   uint32_t points, bool replaces, struct error *error);

void ledger_change(struct ledger *ledger, struct claim *held, struct claim wanted);

#endif
