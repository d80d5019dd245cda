#include "daemon/service/ledger.h"

#include <inttypes.h>
#include <sys/param.h>

/* One kind of memory. */
struct account {
    const char *name;
    uint64_t limit, taken, held, wanted;
};

static bool allows(struct account account, uint32_t points, bool replaces, struct error *error)
{
    uint64_t available = account.limit - MIN(account.taken - account.held, account.limit);
    if (account.wanted <= MAX(account.held, available))
        return true;
    if (account.wanted > account.limit)
        return FAIL(error, ERROR_LIMIT,
                    "not enough %s memory: %u points have a size of %" PRIu64
                    " bytes, and the limit is %" PRIu64 " (--%s-memory)",
                    account.name, points, account.wanted, account.limit, account.name);
    return FAIL(error, ERROR_NO_MEMORY,
                "%s memory is full: %u points need %" PRIu64 " bytes, and %" PRIu64 " of %" PRIu64
                " are free (--%s-memory); %s",
                account.name, points, account.wanted, available, account.limit, account.name,
                replaces ? "an index keeps its own until it is replaced, so drop it first"
                         : "indexes hold it until they are dropped and their requests have ended");
}

bool ledger_allows(const struct ledger *ledger, struct claim held, struct claim wanted,
                   uint32_t points, bool replaces, struct error *error)
{
    const struct claim *limit = &ledger->limit, *taken = &ledger->taken;
    struct account device = {"device", limit->device, taken->device, held.device, wanted.device};
    struct account host = {"host", limit->host, taken->host, held.host, wanted.host};
    return allows(device, points, replaces, error) && allows(host, points, replaces, error);
}

void ledger_change(struct ledger *ledger, struct claim *held, struct claim wanted)
{
    ledger->taken.device += wanted.device - held->device;
    ledger->taken.host += wanted.host - held->host;
    *held = wanted;
}
