/* The simple calls, each one small request: info, list, stats, drop and keep-alive. */
#include <stdio.h>

#include "client/lib/client.h"

struct simple_call {
    knnd_call call;
    Knnd__Request__BodyCase which;
    char name[NAME_SIZE];
};

static void produce(knnd_call *call)
{
    struct simple_call *simple = CONTAINER_OF(call, struct simple_call, call);
    Knnd__Info info = KNND__INFO__INIT;
    Knnd__Drop drop = KNND__DROP__INIT;
    info.name = drop.name = simple->name;
    void *const bodies[] = {
        [KNND__REQUEST__BODY_INFO] = &info,
        [KNND__REQUEST__BODY_DROP] = &drop,
        [KNND__REQUEST__BODY_LIST] = &(Knnd__List)KNND__LIST__INIT,
        [KNND__REQUEST__BODY_STATS] = &(Knnd__Stats)KNND__STATS__INIT,
        [KNND__REQUEST__BODY_KEEP_ALIVE] = &(Knnd__KeepAlive)KNND__KEEP_ALIVE__INIT,
    };
    knnd_report_free(call->report); /* part of a list, from an earlier attempt */
    call->report = NULL;
    call_request(call, simple->which, bodies[simple->which]);
    call_sent_all(call);
}

static void finish(knnd_call *call)
{
    const struct simple_call *simple = CONTAINER_OF(call, struct simple_call, call);
    bool is_gone = call->status == KNND_OK || call->status == KNND_NOT_FOUND;
    if (simple->which == KNND__REQUEST__BODY_DROP && call->owner.is_set && is_gone)
        owner_forget(&call->client->owner, simple->name);
}

/* The name is NULL if the request is about no one index. */
static knnd_call *start(knnd_client *client, Knnd__Request__BodyCase which, const char *name)
{
    static const struct call_kind kind = {.size = sizeof(struct simple_call),
                                          .produce = produce,
                                          .consume = report_consume,
                                          .finish = finish};
    knnd_call *call = call_new(client, &kind);
    if (call == NULL)
        return NULL;
    struct simple_call *simple = CONTAINER_OF(call, struct simple_call, call);
    simple->which = which;
    snprintf(simple->name, sizeof simple->name, "%s", name != NULL ? name : "");
    call->owner = name != NULL ? owner_of(&client->owner, name) : client->owner.id;
    client_send(client);
    return call;
}

knnd_call *start_keep_alive(knnd_client *client)
{
    return start(client, KNND__REQUEST__BODY_KEEP_ALIVE, NULL);
}

knnd_call *knnd_start_info(knnd_client *client, const char *name)
{
    return start(client, KNND__REQUEST__BODY_INFO, name);
}

knnd_call *knnd_start_list(knnd_client *client)
{
    return start(client, KNND__REQUEST__BODY_LIST, NULL);
}

knnd_call *knnd_start_stats(knnd_client *client)
{
    return start(client, KNND__REQUEST__BODY_STATS, NULL);
}

knnd_call *knnd_start_drop(knnd_client *client, const char *name)
{
    client_probe(client);
    return start(client, KNND__REQUEST__BODY_DROP, name);
}

knnd_status knnd_info(knnd_client *client, const char *name, knnd_report **report)
{
    return call_complete(client, knnd_start_info(client, name), report);
}

knnd_status knnd_list(knnd_client *client, knnd_report **report)
{
    return call_complete(client, knnd_start_list(client), report);
}

knnd_status knnd_stats(knnd_client *client, knnd_report **report)
{
    return call_complete(client, knnd_start_stats(client), report);
}

knnd_status knnd_drop(knnd_client *client, const char *name)
{
    return call_complete(client, knnd_start_drop(client, name), NULL);
}
