#include "client/cli/fleet.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/formats/console.h"
#include "proto/address.h"

/* The TLS variables are ignored for a Unix socket, which must not turn them off for the rest. */
static const char *most_exposed(const struct addresses *addresses)
{
    for (size_t i = 0; i < addresses->count; i++) {
        struct address parsed;
        if (address_parse(&parsed, addresses->each[i]) == NULL && !parsed.is_unix)
            return addresses->each[i];
    }
    return addresses->each[0];
}

bool fleet_open(struct fleet *fleet, const struct options *options)
{
    const struct addresses *addresses = &options->servers;
    const char *fault =
        options->private_daemon ? NULL : access_error(&options->access, most_exposed(addresses));
    *fleet = (struct fleet){.count = fault == NULL ? MAX(addresses->count, 1) : 0};
    if (fault != NULL)
        return COMPLAIN("%s", fault);
    fleet->servers = allocate(fleet->count, sizeof *fleet->servers);
    if (!options->private_daemon)
        fleet->access = must(access_options(options->access, most_exposed(addresses)));

    size_t missed = 0;
    for (size_t i = 0; i < fleet->count; i++)
        missed += !server_open(&fleet->servers[i], addresses->each[i], fleet->access, options);
    if (missed > 0 && fleet->count > 1)
        say("did nothing, because %zu of the %zu servers cannot be reached", missed, fleet->count);
    return missed == 0;
}

void fleet_close(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        server_close(&fleet->servers[i]);
    free(fleet->servers);
    knnd_options_free(fleet->access);
}

/* ---- Rounds ---- */

static bool is_pending(const struct round *round, size_t nth)
{
    return knnd_call_status(round->calls[nth]) == KNND_PENDING;
}

/* Returns false if there is nothing to wait for. */
static bool await_news(const struct round *round)
{
    struct pollfd watches[MAX_SERVERS];
    nfds_t count = 0;
    unsigned wait = UINT_MAX; /* as unsigned, the -1 of no limit is the longest */
    for (size_t i = 0; i < round->fleet->count; i++) {
        if (!is_pending(round, i))
            continue;
        const knnd_client *client = round->fleet->servers[i].client;
        watches[count++] = (struct pollfd){knnd_poll_fd(client), knnd_poll_events(client), 0};
        wait = MIN(wait, (unsigned)knnd_poll_timeout(client));
    }
    if (count > 0)
        poll(watches, count, (int)wait);
    return count > 0;
}

size_t round_wait(const struct round *round)
{
    while (await_news(round)) {
        for (size_t i = 0; i < round->fleet->count; i++) {
            if (is_pending(round, i))
                knnd_process(round->fleet->servers[i].client);
        }
    }
    size_t failed = 0;
    for (size_t i = 0; i < round->fleet->count; i++)
        failed += round_error(round, i) != NULL;
    return failed;
}

void round_free(const struct round *round)
{
    for (size_t i = 0; i < round->fleet->count; i++)
        knnd_call_free(round->calls[i]);
}

const char *round_error(const struct round *round, size_t nth)
{
    const knnd_call *call = round->calls[nth];
    return knnd_call_status(call) == KNND_OK ? NULL : knnd_call_error(call);
}

const knnd_index *round_index(const struct round *round, size_t nth)
{
    const knnd_report *report = knnd_call_report(round->calls[nth]);
    return report != NULL ? knnd_report_index(report, 0) : NULL;
}
