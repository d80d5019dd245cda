/* The calls that are a single small request. */
#include "client/lib/client.h"

static knnd_call *start(knnd_client *client, Knnd__Request__BodyCase which, void *body)
{
    static const struct call_kind kind = {.size = sizeof(knnd_call), .consume = report_consume};
    knnd_call *call = call_new(client, &kind);
    if (call != NULL)
        call_request(call, which, body);
    client_send(client);
    return call;
}

knnd_call *knnd_start_info(knnd_client *client, const char *name)
{
    Knnd__Info info = KNND__INFO__INIT;
    info.name = (char *)name;
    return start(client, KNND__REQUEST__BODY_INFO, &info);
}

knnd_call *knnd_start_list(knnd_client *client)
{
    return start(client, KNND__REQUEST__BODY_LIST, &(Knnd__List)KNND__LIST__INIT);
}

knnd_call *knnd_start_stats(knnd_client *client)
{
    return start(client, KNND__REQUEST__BODY_STATS, &(Knnd__Stats)KNND__STATS__INIT);
}

knnd_call *knnd_start_drop(knnd_client *client, const char *name)
{
    Knnd__Drop drop = KNND__DROP__INIT;
    drop.name = (char *)name;
    return start(client, KNND__REQUEST__BODY_DROP, &drop);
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
