#include "daemon/service/desk.h"

void desk_init(struct desk *desk, struct service *service, unsigned nth,
               const struct policy *policy, void (*wake)(struct mailbox *mailbox))
{
    *desk = (struct desk){
        .service = service, .meter = &service->meters[ENGINE_SLOTS + nth], .policy = *policy};
    mailbox_init(&desk->mailbox, wake);
    list_init(&desk->leases);
    list_init(&desk->demands);
}

void desk_flush(struct desk *desk)
{
    struct service *service = desk->service;
    if (!list_empty(&desk->demands))
        feed_add(&service->feed, &desk->demands);
    if (desk->queued == 0 && desk->work == 0)
        return;
    service->load.queued += desk->queued;
    service->load.work += desk->work;
    desk->queued = desk->work = 0;
}

void desk_clear(struct desk *desk)
{
    desk_flush(desk);
    arena_clear(&desk->arena);
}
