#include "daemon/core/catalogue/ledger.h"

#include <inttypes.h>
#include <sys/param.h>

uint64_t reservation_on_devices(const struct reservation *reservation)
{
    uint64_t sum = 0;
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        sum += reservation->devices[device];
    return sum;
}

static uint64_t room_for(uint64_t limit, uint64_t taken, uint64_t held)
{
    return MAX(limit - MIN(taken - held, limit), held);
}

struct reservation budget_available(const struct memory_budget *budget,
                                    const struct reservation *held)
{
    struct reservation room = {.host =
                                   room_for(budget->limit.host, budget->taken.host, held->host)};
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        room.devices[device] = room_for(budget->limit.devices[device],
                                        budget->taken.devices[device], held->devices[device]);
    return room;
}

void budget_change(struct memory_budget *budget, struct reservation *held,
                   const struct reservation *wanted)
{
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        budget->taken.devices[device] += wanted->devices[device] - held->devices[device];
    budget->taken.host += wanted->host - held->host;
    *held = *wanted;
}

bool ledger_refuse(const struct oom_info *oom, struct error *error)
{
    const char *memory = oom->memory, *things = oom->shape->kind->entries;
    uint32_t count = dataset_shape_points(oom->shape);
    if (oom->is_final)
        return FAIL(error, ERROR_LIMIT,
                    "not enough %s memory: %u %s have a size of %" PRIu64
                    " bytes, and the limit is %" PRIu64 " (--%s-memory)",
                    memory, count, things, oom->wanted, oom->limit, memory);
    return FAIL(error, ERROR_NO_MEMORY,
                "%s memory is full: %u %s need %" PRIu64 " bytes, and %" PRIu64 " of %" PRIu64
                " are free (--%s-memory); %s",
                memory, count, things, oom->wanted, oom->room, oom->limit, memory,
                oom->replaces
                    ? "an index keeps its own until it is replaced, so drop it first"
                    : "indexes hold it until they are dropped and their requests have ended");
}
