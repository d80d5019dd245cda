#include "daemon/service/desk.h"

/* How many queued bytes a loop may keep the others unaware of. */
#define MOST_UNTOLD (1 << 20)

void desk_init(struct desk *desk, struct service *service, unsigned nth,
               const struct policy *policy, void (*wake)(struct mailbox *mailbox))
{
    *desk = (struct desk){.service = service,
                          .meter = &service->meters[service_runner_count(service) + nth],
                          .policy = *policy};
    mailbox_init(&desk->mailbox, wake);
    list_init(&desk->leases);
    list_init(&desk->demands);
}

static void tell_load(struct desk *desk)
{
    desk->service->load.queued += desk->queued;
    desk->service->load.work += desk->work;
    desk->queued = desk->work = 0;
}

void desk_add_load(struct desk *desk, uint64_t queued, uint64_t work)
{
    desk->queued += queued;
    desk->work += work;
    if ((int64_t)desk->queued > MOST_UNTOLD)
        tell_load(desk);
}

void desk_flush(struct desk *desk)
{
    if (!list_empty(&desk->demands))
        feed_add(&desk->service->feed, &desk->demands);
    if (desk->queued != 0 || desk->work != 0)
        tell_load(desk);
}

void desk_clear(struct desk *desk)
{
    desk_flush(desk);
    arena_clear(&desk->arena);
}
