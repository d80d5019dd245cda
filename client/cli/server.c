#include "client/cli/server.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/output.h"
#include "client/formats/console.h"
#include "proto/address.h"

/* ---- The private daemon ---- */

#define SCHEME "unix:"
/* Leaves room in a socket's address for the rest of the path. */
#define LONGEST_TMPDIR 64

/* A knnd for this process alone, on a socket that only its user can reach. It ends with knn. */
struct private_daemon {
    char address[LONGEST_TMPDIR + 32];
    pid_t pid;
    FILE *log;
};

static bool make_folder(struct private_daemon *daemon)
{
    const char *parent = getenv("TMPDIR");
    if (parent == NULL || *parent == '\0' || strlen(parent) > LONGEST_TMPDIR)
        parent = "/tmp";
    char folder[LONGEST_TMPDIR + 16];
    snprintf(folder, sizeof folder, "%.*s/knn-XXXXXX", LONGEST_TMPDIR, parent);
    if (mkdtemp(folder) == NULL)
        return COMPLAIN("cannot make a folder in %s: %s", parent, strerror(errno));
    snprintf(daemon->address, sizeof daemon->address, SCHEME "%s/socket", folder);
    temporary_register(folder);
    temporary_register(daemon->address + strlen(SCHEME));
    return true;
}

static _Noreturn void become_daemon(char *address, int log, pid_t parent)
{
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    unsetenv("NOTIFY_SOCKET"); /* if a service runs us, this is not the daemon that it awaits */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);

    char *arguments[] = {"knnd", "--in-memory", "--listen", address, NULL};
    char path[PATH_MAX + sizeof "/knnd"] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX) > 0) {
        memcpy(strrchr(path, '/'), "/knnd", sizeof "/knnd");
        execv(path, arguments);
    }
    execvp(arguments[0], arguments);
    dprintf(log, "cannot run it from beside knn or from PATH: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Runs the knnd beside this program, or else on PATH. */
static bool spawn(struct private_daemon *daemon)
{
    int log[2];
    pid_t parent = getpid();
    if (pipe2(log, O_CLOEXEC) != 0)
        return COMPLAIN("cannot start knnd: %s", strerror(errno));
    daemon->log = must(fdopen(log[0], "r"));
    daemon->pid = fork();
    if (daemon->pid == 0)
        become_daemon(daemon->address, log[1], parent);
    bool ok = daemon->pid > 0 || COMPLAIN("cannot start knnd: %s", strerror(errno));
    close(log[1]);
    return ok;
}

/* Relays the daemon's log. Returns true when it listens, and false when it has ended. */
static bool relay(struct private_daemon *daemon)
{
    char line[1024];
    while (fgets(line, sizeof line, daemon->log) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        if (strstr(line, "listening on ") == line)
            return true;
        if (strstr(line, "device ") != line && strstr(line, "keeping indexes ") != line)
            say("knnd: %s", line);
    }
    return false;
}

static void private_daemon_stop(struct private_daemon *daemon)
{
    if (daemon == NULL)
        return;
    if (daemon->pid > 0) {
        int status = 0;
        kill(daemon->pid, SIGTERM);
        waitpid(daemon->pid, &status, 0);
        if (status != 0)
            relay(daemon); /* the log says why it failed */
    }
    if (daemon->log != NULL)
        fclose(daemon->log);
    free(daemon);
}

/* ---- Connections ---- */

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

knnd_client *server_connect(const struct server_conn *server)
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

static bool server_open(struct server_conn *server, const char *address, knnd_options *access,
                        const struct options *options)
{
    /* Retries would hide failures from a benchmark, and nothing restarts a private daemon. */
    bool retries = options->command != BENCH && !options->private_daemon;
    *server = (struct server_conn){.address = address,
                                   .options = access,
                                   .timeout = options->timeout,
                                   .retry = retries ? options->retry : 0};
    if (options->private_daemon) {
        server->daemon = allocate(1, sizeof *server->daemon);
        if (!make_folder(server->daemon) || !spawn(server->daemon))
            return false;
        if (!relay(server->daemon))
            return COMPLAIN("the private daemon did not start");
        server->address = server->daemon->address;
    }
    server->client = server_connect(server);
    return server->client != NULL;
}

bool server_ok(const struct server_conn *server, knnd_status status)
{
    return status == KNND_OK ||
           COMPLAIN("%s%s", knnd_error(server->client),
                    status == KNND_NOT_FOUND ? "; knn list shows those that there are" : "");
}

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
    struct access given = options->access;
    given.no_tls |= options->private_daemon;
    /* A benchmark's figures are those of the network, unless it is told otherwise. */
    if (options->command == BENCH)
        given.shared_memory = options->shared_memory ? TRISTATE_ALWAYS : TRISTATE_NEVER;
    const char *fault = access_error(&given, first_tcp_address(addresses));
    *servers = (struct server_list){.count = fault == NULL ? MAX(addresses->count, 1) : 0};
    if (fault != NULL)
        return COMPLAIN("%s", fault);
    servers->each = allocate(servers->count, sizeof *servers->each);
    if (options->private_daemon) {
        servers->access = must(knnd_options_new());
        knnd_options_set_shared_memory(servers->access, access_shares_memory(&given));
    } else {
        servers->access = must(access_options(given, first_tcp_address(addresses)));
    }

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
    for (size_t i = 0; i < servers->count; i++) {
        knnd_client_free(servers->each[i].client);
        private_daemon_stop(servers->each[i].daemon);
    }
    free(servers->each);
    knnd_options_free(servers->access);
}

/* ---- Broadcasts ---- */

bool broadcast_wait(const struct broadcast *broadcast)
{
    const struct server_list *servers = broadcast->servers;
    for (;;) {
        knnd_client *pending[MAX_SERVERS];
        struct pollfd watches[MAX_SERVERS];
        nfds_t count = 0;
        unsigned wait = UINT_MAX; /* as unsigned, the -1 of no limit is the longest */
        bool ok = true;
        for (size_t i = 0; i < servers->count; i++) {
            ok &= broadcast_error(broadcast, i) == NULL;
            if (knnd_call_status(broadcast->calls[i]) != KNND_PENDING)
                continue;
            knnd_client *client = pending[count] = servers->each[i].client;
            watches[count++] = (struct pollfd){knnd_poll_fd(client), knnd_poll_events(client), 0};
            wait = MIN(wait, (unsigned)knnd_poll_timeout(client));
        }
        if (count == 0)
            return ok;
        poll(watches, count, (int)wait);
        for (size_t i = 0; i < count; i++)
            knnd_process(pending[i]);
    }
}

struct broadcast broadcast_call(const struct server_list *servers, const char *name,
                                knnd_call *start(knnd_client *, const char *))
{
    struct broadcast broadcast = {.servers = servers};
    for (size_t i = 0; i < servers->count; i++)
        broadcast.calls[i] = must(start(servers->each[i].client, name));
    broadcast_wait(&broadcast);
    return broadcast;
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
