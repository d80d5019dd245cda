#include "client/cli/server.h"

#include "client/cli/console.h"
#include "client/cli/private_daemon.h"

knnd_client *server_connect(const struct server *server)
{
    knnd_client *client = must(knnd_client_new());
    knnd_set_timeout(client, server->timeout);
    knnd_status status = knnd_connect(client, server->address);
    if (status == KNND_OK)
        return client;
    say("%s", knnd_error(client));
    if (status == KNND_CONNECTION && server->daemon == NULL && server->client == NULL)
        say("start knnd, or give its address by --server; `knn query --points FILE` needs neither");
    knnd_client_free(client);
    return NULL;
}

bool server_open(struct server *server, const struct options *options)
{
    *server = (struct server){.address = options->server, .timeout = options->timeout};
    if (options->private_daemon) {
        server->daemon = private_daemon_start();
        if (server->daemon == NULL)
            return false;
        server->address = private_daemon_address(server->daemon);
    }
    server->client = server_connect(server);
    return server->client != NULL;
}

void server_close(struct server *server)
{
    knnd_client_free(server->client);
    private_daemon_stop(server->daemon);
}

bool server_ok(const struct server *server, knnd_status status)
{
    return status == KNND_OK || COMPLAIN("%s", knnd_error(server->client));
}
