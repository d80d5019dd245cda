/* The first connection, for which its caller waits. */
#include "client/common/access.h"
#include "client/lib/client.h"
#include "client/lib/options.h"

/* Where nothing listens, the address is more likely wrong than the server restarting. But whatever
 * accepts a connection and then fails it may be a proxy, with another server for the next. */
static const char *hindrance(const knnd_call *call, knnd_status why)
{
    bool is_heard = why == KNND_BUSY || call->client->connection.dial.has_been_accepted;
    return is_heard || call_is_retrying(call) ? NULL : "";
}

/* A call produces only on an open connection, which is all that this one wants. */
static const struct call_kind connecting = {
    .size = sizeof(knnd_call), .produce = call_succeed, .hindrance = hindrance};

knnd_status knnd_connect_with(knnd_client *client, const char *address, knnd_options *options)
{
    struct connection *connection = &client->connection;
    client_disconnect(client, KNND_CONNECTION, "the connection was replaced");
    if (!connection_aim(connection, access_address(address), options)) {
        knnd_status status = connection->failure.status;
        connection_abort(connection);
        connection_forget(connection);
        client->error = connection->failure;
        return status;
    }

    knnd_call *call = call_new(client, &connecting);
    client_send(client);
    knnd_status status = call_complete(client, call, NULL);
    if (status == KNND_DEADLINE)
        failure_set(&client->error, status, "cannot connect to %s: %s", connection->label,
                    client->error.text);
    if (status != KNND_OK)
        client_disconnect(client, status, client->error.text);
    return status;
}

knnd_status knnd_connect(knnd_client *client, const char *address)
{
    const struct access none = {0};
    knnd_options *options = access_options(none, address);
    const char *fault = access_error(&none, address);
    if (options != NULL && fault != NULL)
        failure_set(&options->failure, KNND_INVALID, "%s", fault);
    knnd_status status = options != NULL ? knnd_connect_with(client, address, options)
                                         : call_complete(client, NULL, NULL);
    knnd_options_free(options);
    return status;
}

const char *knnd_server_version(const knnd_client *client)
{
    return client->connection.server.version;
}

const char *knnd_server_device(const knnd_client *client)
{
    return client->connection.server.device;
}

bool knnd_server_gpu(const knnd_client *client)
{
    return client->connection.server.gpu;
}

bool knnd_server_admin(const knnd_client *client)
{
    return client->connection.server.admin;
}

uint32_t knnd_server_max_k(const knnd_client *client)
{
    return client->connection.server.max_k;
}
