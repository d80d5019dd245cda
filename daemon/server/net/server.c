#include "daemon/server/net/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/core/catalogue/change.h"
#include "daemon/server/net/http.h"
#include "proto/address.h"
#include "proto/wire.h"

/* How much longer systemd is asked to wait, again and again, while indexes are restored. */
#define EXTENSION (30 * SECOND)
#define DRAIN_POLL_MS 5
#define TICK_INTERVAL (250 * MILLISECOND)
#define PING_INTERVAL SECOND
/* So that systemd still hears from us if an answer is missed. */
#define PINGS_PER_TIMEOUT 4

static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP};
#define SIGNALS (sizeof signal_numbers / sizeof *signal_numbers)

struct server {
    uv_loop_t loop;
    uv_signal_t signals[SIGNALS];
    uv_timer_t tick;
    struct core *core;
    const struct server_options *options;
    struct runtime_config *config;
    struct loops loops;
    struct listener listener;
    struct http http;
    struct server_status status;

    enum health_state health; /* of the best device */
    bool is_supervised;       /* by systemd's watchdog */
    uint64_t ping_interval, next_ping;

    enum {
        STARTING,
        SERVING,
        DRAINING
    } state;
    uint64_t drain_end;
    struct error *error;
    bool failed;

    struct {
        pthread_t thread;
        uv_async_t done;
        bool is_running; /* until `done` is handled */
        atomic_bool cancel;
        bool succeeded;
        struct error error;
    } restore;
};

/* ---- The watchdog ----
 *
 * It checks the devices and the loops, and reports to the log, the HTTP probes and systemd. */

/* How often to call watchdog_tick(), in nanoseconds. */
static uint64_t watchdog_interval(const struct server *server)
{
    return MIN(TICK_INTERVAL, server->ping_interval);
}

static void ping_loops(struct server *server)
{
    uint64_t now = server->core->now();
    if (now + watchdog_interval(server) / 2 < server->next_ping)
        return;
    server->next_ping = now + server->ping_interval;
    if (!loops_ping(&server->loops))
        return;
    server->status.last_ping = now;
    if (server->is_supervised)
        sd_notify(0, "WATCHDOG=1");
}

/* Returns false once every device is lost. */
static bool watchdog_tick(struct server *server)
{
    static const struct error hung = {ERROR_DEVICE, "the device has hung (--device-timeout)"};
    static const struct error lost = {ERROR_DEVICE, "the device has failed for good"};
    if (server->http.server != NULL || server->is_supervised)
        ping_loops(server);
    if (server->health == HEALTH_LOST)
        return false;

    device_set newly_hung;
    enum health_state health = monitor_examine(&server->core->monitor, &newly_hung);
    const struct error *outage = health == HEALTH_HUNG   ? &hung
                                 : health == HEALTH_LOST ? &lost
                                                         : NULL;
    if (health != server->health)
        loops_command(&server->loops,
                      (struct loop_commands){.outage = outage, .sets_outage = true});
    work_queue_wake(&server->core->queue); /* after this, hung devices take no batches */
    if (newly_hung != 0)
        loops_command(&server->loops, (struct loop_commands){.hung = newly_hung});
    server->health = health;
    return health != HEALTH_LOST;
}

static _Atomic uint64_t exit_deadline = NEVER; /* by the run clock */

static void on_alarm(int number)
{
    static const char message[] = "error: gave up waiting for the device\n";
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it only reads a clock and atomics */
    uint64_t now = run_clock_now();
    if (now < exit_deadline) { /* alarm() counted a pause */
        alarm((unsigned)howmany(exit_deadline - now, SECOND));
        return;
    }
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

/* Ends the process with a failure, unless it has ended by then: stopping waits for the devices.
 * A second call can only bring that time forward. */
static void watchdog_limit_exit(const struct server *server)
{
    bool is_stuck = monitor_is_stuck(&server->core->monitor);
    uint64_t wait = is_stuck ? SECOND : server->core->options.health.timeout;
    uint64_t deadline = clock_after(run_clock_now(), wait);
    if (deadline >= exit_deadline)
        return;
    exit_deadline = deadline;
    signal(SIGALRM, on_alarm);
    alarm((unsigned)howmany(wait, SECOND));
}

/* ---- Stopping ---- */

static void on_tick(uv_timer_t *tick);

/* Starts to shut down. The error is NULL if nothing is wrong. */
static void drain(struct server *server, const struct error *error)
{
    if (error != NULL && !server->failed)
        *server->error = *error;
    server->failed |= error != NULL;
    if (server->state == DRAINING)
        return;
    server->state = DRAINING;
    server->status.is_serving = false;
    server->restore.cancel = true;
    server->drain_end =
        clock_after(server->core->now(), server->config->policy.limits.drain_timeout);
    sd_notify(0, "STOPPING=1");
    listener_close(&server->listener);
    loops_command(&server->loops, (struct loop_commands){.drain = true});
    uv_timer_start(&server->tick, on_tick, 0, DRAIN_POLL_MS);
}

static void finish_if_drained(struct server *server)
{
    unsigned left = loops_count_connections(&server->loops);
    bool is_overdue = server->core->now() >= server->drain_end;
    if (left > 0 && !is_overdue)
        return;
    /* The restore may be waiting for a lost device. */
    if (server->restore.is_running && server->health == HEALTH_LOST) {
        log_error("%s", server->error->message);
        _Exit(EXIT_FAILURE);
    }
    if (server->restore.is_running) {
        if (is_overdue) /* nothing interrupts a compiler or a self-test */
            watchdog_limit_exit(server);
        return;
    }
    if (left > 0)
        log_warning("closing the connections that have not finished: %u", left);
    uv_close((uv_handle_t *)&server->tick, NULL);
    for (size_t i = 0; i < SIGNALS; i++) {
        uv_close((uv_handle_t *)&server->signals[i], NULL);
        signal(signal_numbers[i], SIG_IGN);
    }
}

static void on_tick(uv_timer_t *tick)
{
    static const struct error lost = {
        ERROR_DEVICE, "the device did not recover; a new process may have better luck"};
    struct server *server = tick->loop->data;
    if (!watchdog_tick(server))
        drain(server, &lost);
    if (server->state == STARTING)
        sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%" PRIu64, EXTENSION / MICROSECOND);
    else if (server->state == DRAINING)
        finish_if_drained(server);
}

/* ---- Reloading ---- */

static void publish_config(struct server *server)
{
    const struct runtime_config *config = server->config;
    core_limit(server->core, &config->policy.limits);
    server->status.max_connections = config->policy.limits.max_connections;
    server->status.max_queue = config->policy.limits.max_queue;
    server->status.expiry_date = config->tls != NULL ? tls_expiry(config->tls) : 0;
    if (config->tls != NULL && server->status.expiry_date < time(NULL))
        log_warning("the TLS certificate has expired, and clients will refuse it");
}

static bool replace_config(struct server *server, struct error *error)
{
    struct runtime_config config;
    if (!server->options->read_config(server->options->context, &config, error))
        return false;
    if (!listener_accepts_config(&server->listener, &config, error)) {
        runtime_config_clear(&config);
        return false;
    }
    runtime_config_clear(server->config);
    *server->config = config;
    publish_config(server);
    loops_command(&server->loops, (struct loop_commands){.policy = &config.policy});
    return true;
}

static void reload(struct server *server)
{
    struct error error;
    if (server->state == SERVING)
        sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now() / MICROSECOND);
    server->status.was_reload_good = replace_config(server, &error);
    if (server->status.was_reload_good)
        log_line("reloaded the tokens, certificates and limits");
    else
        log_error("kept the old settings: %s", error.message);
    if (server->state == SERVING)
        sd_notify(0, "READY=1");
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->loop->data;
    if (number == SIGHUP && server->state != DRAINING) {
        reload(server);
    } else if (number != SIGHUP && server->state == DRAINING) {
        server->drain_end = 0;
    } else if (number != SIGHUP) {
        drain(server, NULL);
        log_line("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    }
}

/* ---- Starting ---- */

static void begin_serving(struct server *server)
{
    server->state = SERVING;
    server->status.is_serving = true;
    listener_start(&server->listener);
    for (size_t i = 0; i < server->listener.count; i++)
        log_line("listening on %s", server->listener.sockets[i].sock.address);
    sd_notifyf(0, "READY=1\nSTATUS=Serving from %s", server->core->engine->name);
}

static void *restore_thread(void *context)
{
    struct server *server = context;
    server->restore.succeeded =
        restore_indexes(server->core, &server->restore.cancel, &server->restore.error);
    uv_async_send(&server->restore.done);
    return NULL;
}

static void on_restored(uv_async_t *done)
{
    struct server *server = done->loop->data;
    pthread_join(server->restore.thread, NULL);
    uv_close((uv_handle_t *)done, NULL);
    server->restore.is_running = false;
    if (!server->restore.succeeded)
        drain(server, &server->restore.error);
    else if (server->state == STARTING)
        begin_serving(server);
}

/* The restore has a thread of its own, so that signals and the watchdog are served meanwhile. */
static bool start_restoring(struct server *server, struct error *error)
{
    uv_async_t *done = &server->restore.done;
    if (uv_async_init(&server->loop, done, on_restored) < 0)
        return error_no_memory(error);
    server->restore.is_running =
        pthread_create(&server->restore.thread, NULL, restore_thread, server) == 0;
    if (!server->restore.is_running)
        uv_close((uv_handle_t *)done, NULL);
    return server->restore.is_running || error_no_memory(error);
}

static bool add_socket(struct server *server, struct listen_socket *sock, bool is_http,
                       struct error *error)
{
    if (!is_http)
        return listener_add(&server->listener, sock, error);
    if (server->http.server != NULL) {
        listen_socket_close(sock);
        return FAIL(error, ERROR_INVALID, "HTTP is served on one socket, and has two");
    }
    if (!http_start(&server->http, sock, server->core, &server->status, error))
        return false;
    log_line("metrics and probes at http://%s/", sock->address);
    return true;
}

static bool open_socket(struct server *server, const char *address, bool is_http,
                        struct error *error)
{
    struct listen_socket sock;
    return listen_socket_open(&sock, address, error) && add_socket(server, &sock, is_http, error);
}

static bool adopt_sockets(struct server *server, struct error *error)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(0, &names);
    bool ok = count >= 0 ||
              FAIL(error, ERROR_INVALID, "cannot take systemd's sockets: %s", uv_strerror(count));
    for (int i = 0; i < count; i++) {
        struct listen_socket sock;
        ok = ok && listen_socket_adopt(&sock, SD_LISTEN_FDS_START + i, error) &&
             add_socket(server, &sock, strcmp(names[i], "http") == 0, error);
        free(names[i]);
    }
    free(names);
    return ok;
}

static bool asks_for_any_port(const char *text)
{
    struct address address;
    return address_parse(&address, text) == NULL && !address.is_unix &&
           strtoul(address.port, NULL, 10) == 0;
}

/* Opens the sockets, and then the store, whose default folder is named for the first of them. */
static bool open_sockets_and_store(struct server *server, struct error *error)
{
    const struct server_options *options = server->options;
    const struct listen_addresses *listen = options->listen;
    bool ok = adopt_sockets(server, error);
    bool is_picked =
        server->listener.count == 0 && listen->count > 0 && asks_for_any_port(listen->each[0]);
    for (size_t i = 0; ok && i < listen->count; i++)
        ok = open_socket(server, listen->each[i], false, error);
    if (ok && server->listener.count == 0)
        ok = open_socket(server, WIRE_DEFAULT_ADDRESS, false, error);
    const char *first = is_picked ? NULL : server->listener.sockets[0].sock.address;
    return ok && listener_accepts_config(&server->listener, server->config, error) &&
           (options->http == NULL || open_socket(server, options->http, true, error)) &&
           options->open_store(options->context, first, &server->core->store, error);
}

static void start(struct server *server)
{
    uv_loop_t *loop = &server->loop;
    for (size_t i = 0; i < SIGNALS; i++) {
        uv_signal_init(loop, &server->signals[i]);
        uv_signal_start(&server->signals[i], on_signal, signal_numbers[i]);
    }
    uv_timer_init(loop, &server->tick);
    listener_init(&server->listener, loop, &server->loops, server->config);
    uint64_t microseconds;
    server->is_supervised = sd_watchdog_enabled(0, &microseconds) > 0;
    if (server->is_supervised)
        server->ping_interval = MIN(PING_INTERVAL, microseconds * MICROSECOND / PINGS_PER_TIMEOUT);
    publish_config(server);

    struct error error;
    if (!loops_start(&server->loops, server->core, &server->config->policy, &error) ||
        !open_sockets_and_store(server, &error) || !start_restoring(server, &error)) {
        drain(server, &error);
        return;
    }
    uint64_t interval = watchdog_interval(server) / MILLISECOND + 1;
    uv_timer_start(&server->tick, on_tick, interval, interval);
}

bool server_run(struct core *core, const struct server_options *options,
                struct runtime_config *config, struct error *error)
{
    struct server server = {
        .loop.data = &server,
        .core = core,
        .options = options,
        .config = config,
        .status = {.was_reload_good = true, .last_ping = core->now(), .start_date = time(NULL)},
        .ping_interval = PING_INTERVAL,
        .error = error,
    };
    int status = uv_loop_init(&server.loop);
    if (status < 0)
        return FAIL(error, ERROR_NO_MEMORY, "cannot start the event loop: %s", uv_strerror(status));
    start(&server);
    uv_run(&server.loop, UV_RUN_DEFAULT);

    watchdog_limit_exit(&server);
    http_stop(&server.http);
    loops_stop(&server.loops);
    uv_loop_close(&server.loop);
    return !server.failed;
}
