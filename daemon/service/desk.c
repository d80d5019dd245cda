#include "daemon/service/desk.h"

void desk_init(struct desk *desk, struct service *service, void (*wake)(struct mailbox *mailbox))
{
    *desk = (struct desk){.service = service};
    mailbox_init(&desk->mailbox, wake);
    list_init(&desk->leases);
    list_init(&desk->demands);
}

void desk_flush(struct desk *desk)
{
    struct service *service = desk->service;
    if (!list_empty(&desk->demands))
        feed_add(&service->feed, &desk->demands);
    if (desk->requests == 0 && desk->open_requests == 0)
        return;
    service->counters.requests += desk->requests;
    service->counters.open_requests += (uint64_t)desk->open_requests;
    desk->requests = 0;
    desk->open_requests = 0;
}

void desk_clear(struct desk *desk)
{
    arena_clear(&desk->arena);
}
