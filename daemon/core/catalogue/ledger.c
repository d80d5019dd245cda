#include "daemon/core/catalogue/ledger.h"

#include <inttypes.h>
#include <sys/param.h>

uint64_t claim_on_devices(const struct claim *claim)
{
    uint64_t sum = 0;
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        sum += claim->devices[device];
    return sum;
}

static uint64_t room_for(uint64_t limit, uint64_t taken, uint64_t held)
{
    return MAX(limit - MIN(taken - held, limit), held);
}

struct claim ledger_room(const struct ledger *ledger, const struct claim *held)
{
    struct claim room = {.host = room_for(ledger->limit.host, ledger->taken.host, held->host)};
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        room.devices[device] = room_for(ledger->limit.devices[device],
                                        ledger->taken.devices[device], held->devices[device]);
    return room;
}

void ledger_change(struct ledger *ledger, struct claim *held, const struct claim *wanted)
{
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        ledger->taken.devices[device] += wanted->devices[device] - held->devices[device];
    ledger->taken.host += wanted->host - held->host;
    *held = *wanted;
}

bool ledger_refuse(const struct shortage *shortage, struct error *error)
{
    const char *memory = shortage->memory, *things = shortage->outline->kind->entries;
    uint32_t count = dataset_shape_points(shortage->outline);
    if (shortage->is_final)
        return FAIL(error, ERROR_LIMIT,
                    "not enough %s memory: %u %s have a size of %" PRIu64
                    " bytes, and the limit is %" PRIu64 " (--%s-memory)",
                    memory, count, things, shortage->wanted, shortage->limit, memory);
    return FAIL(error, ERROR_NO_MEMORY,
                "%s memory is full: %u %s need %" PRIu64 " bytes, and %" PRIu64 " of %" PRIu64
                " are free (--%s-memory); %s",
                memory, count, things, shortage->wanted, shortage->room, shortage->limit, memory,
                shortage->replaces
                    ? "an index keeps its own until it is replaced, so drop it first"
                    : "indexes hold it until they are dropped and their requests have ended");
}
