#include "client/cli/server.h"

#include <math.h>
#include <string.h>

#include "client/cli/private_daemon.h"
#include "client/formats/console.h"

/* The library's message says what is wrong, but cannot name our options. */
static const char *advice_for(knnd_status status, const char *message)
{
    if (strstr(message, "knnd_options_set_no_tls") != NULL)
        return "on a network that you trust, --no-tls sends the token in the clear";
    if (strstr(message, "knnd-users") != NULL)
        return NULL; /* the message says how to get in, and no option of ours would help */
    switch (status) {
    case KNND_CONNECTION:
        return "start knnd, or give its address by --server; `knn query --points FILE` needs "
               "neither";
    case KNND_UNTRUSTED:
        return "--tls-ca gives the CA file, and --tls-name the TLS name";
    case KNND_DENIED:
        return "--token-file gives a token, and --tls-certificate and --tls-key a certificate";
    case KNND_PROTOCOL:
        return "--tls or --tls-ca turns TLS on, as do the KNND_TLS variables";
    default:
        return NULL;
    }
}

knnd_client *server_connect(const struct server *server)
{
    knnd_client *client = must(knnd_client_new());
    knnd_set_timeout(client, server->timeout);
    if (!isnan(server->retry))
        knnd_set_retry_time(client, server->retry);
    knnd_status status = knnd_connect_with(client, server->address, server->options);
    if (status == KNND_OK)
        return client;
    say("%s", knnd_error(client));
    const char *advice = advice_for(status, knnd_error(client));
    if (advice != NULL && server->daemon == NULL && server->client == NULL)
        say("%s", advice);
    knnd_client_free(client);
    return NULL;
}

bool server_open(struct server *server, const char *address, knnd_options *access,
                 const struct options *options)
{
    /* Retries would hide failures from a benchmark, and nothing restarts a private daemon. */
    bool retries = options->command != BENCH && !options->private_daemon;
    *server = (struct server){.address = address,
                              .options = access,
                              .timeout = options->timeout,
                              .retry = retries ? options->retry : 0};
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
    return status == KNND_OK ||
           COMPLAIN("%s%s", knnd_error(server->client),
                    status == KNND_NOT_FOUND ? "; knn list shows those that there are" : "");
}
