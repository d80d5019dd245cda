#include "client/cli/fleet.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/formats/console.h"
#include "proto/address.h"

/* The TLS variables are ignored for a Unix socket, which must not turn them off for the rest. */
static const char *first_tcp_address(const struct addresses *addresses)
{
    for (size_t i = 0; i < addresses->count; i++) {
        struct address parsed;
        if (address_parse(&parsed, addresses->each[i]) == NULL && !parsed.is_unix)
            return addresses->each[i];
    }
    return addresses->each[0];
}

bool server_list_open(struct server_list *servers, const struct options *options)
{
    const struct addresses *addresses = &options->servers;
    const char *fault = options->private_daemon
                            ? NULL
                            : access_error(&options->access, first_tcp_address(addresses));
    *servers = (struct server_list){.count = fault == NULL ? MAX(addresses->count, 1) : 0};
    if (fault != NULL)
        return COMPLAIN("%s", fault);
    servers->each = allocate(servers->count, sizeof *servers->each);
    if (!options->private_daemon)
        servers->access = must(access_options(options->access, first_tcp_address(addresses)));

    size_t missed = 0;
    for (size_t i = 0; i < servers->count; i++)
        missed += !server_open(&servers->each[i], addresses->each[i], servers->access, options);
    if (missed > 0 && servers->count > 1)
        say("did nothing, because %zu of the %zu servers cannot be reached", missed,
            servers->count);
    return missed == 0;
}

void server_list_close(struct server_list *servers)
{
    for (size_t i = 0; i < servers->count; i++)
        server_close(&servers->each[i]);
    free(servers->each);
    knnd_options_free(servers->access);
}

/* ---- Rounds ---- */

static bool is_pending(const struct broadcast *broadcast, size_t nth)
{
    return knnd_call_status(broadcast->calls[nth]) == KNND_PENDING;
}

/* Returns false if there is nothing to wait for. */
static bool poll_pending(const struct broadcast *broadcast)
{
    struct pollfd watches[MAX_SERVERS];
    nfds_t count = 0;
    unsigned wait = UINT_MAX; /* as unsigned, the -1 of no limit is the longest */
    for (size_t i = 0; i < broadcast->servers->count; i++) {
        if (!is_pending(broadcast, i))
            continue;
        const knnd_client *client = broadcast->servers->each[i].client;
        watches[count++] = (struct pollfd){knnd_poll_fd(client), knnd_poll_events(client), 0};
        wait = MIN(wait, (unsigned)knnd_poll_timeout(client));
    }
    if (count > 0)
        poll(watches, count, (int)wait);
    return count > 0;
}

size_t broadcast_wait(const struct broadcast *broadcast)
{
    while (poll_pending(broadcast)) {
        for (size_t i = 0; i < broadcast->servers->count; i++) {
            if (is_pending(broadcast, i))
                knnd_process(broadcast->servers->each[i].client);
        }
    }
    size_t failed = 0;
    for (size_t i = 0; i < broadcast->servers->count; i++)
        failed += broadcast_error(broadcast, i) != NULL;
    return failed;
}

void broadcast_free(const struct broadcast *broadcast)
{
    for (size_t i = 0; i < broadcast->servers->count; i++)
        knnd_call_free(broadcast->calls[i]);
}

const char *broadcast_error(const struct broadcast *broadcast, size_t nth)
{
    const knnd_call *call = broadcast->calls[nth];
    return knnd_call_status(call) == KNND_OK ? NULL : knnd_call_error(call);
}

const knnd_index *broadcast_index(const struct broadcast *broadcast, size_t nth)
{
    const knnd_report *report = knnd_call_report(broadcast->calls[nth]);
    return report != NULL ? knnd_report_index(report, 0) : NULL;
}
