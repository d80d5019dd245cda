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
#include "daemon/server/net/listener.h"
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

/* Checks the devices and the loops, and reports to the log, the HTTP probes and systemd's own
 * watchdog. */
struct watchdog {
    struct core *core;
    struct loops *loops;
    struct server_status *status;
    enum health_state health;      /* of the best device */
    bool is_probed, is_supervised; /* by HTTP, by systemd; with neither, loops are not pinged */
    uint64_t ping_interval, next_ping;
};

struct server {
    uv_loop_t loop;
    uv_signal_t signals[SIGNALS];
    uv_timer_t tick;
    struct core *core;
    const struct server_options *options;
    struct runtime_config *config;
    struct loops loops;
    struct listener listener;
    bool is_first_port_picked;
    struct http http;
    struct watchdog watchdog;
    struct server_status status;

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

/* ---- The watchdog ---- */

static void watchdog_init(struct watchdog *watchdog, struct core *core, struct loops *loops,
                          struct server_status *status)
{
    *watchdog = (struct watchdog){core, loops, status, .ping_interval = PING_INTERVAL};
    status->last_ping = core->now();
    uint64_t microseconds;
    watchdog->is_supervised = sd_watchdog_enabled(0, &microseconds) > 0;
    if (watchdog->is_supervised)
        watchdog->ping_interval =
            MIN(PING_INTERVAL, microseconds * MICROSECOND / PINGS_PER_TIMEOUT);
}

/* How often to call watchdog_tick(), in nanoseconds. */
static uint64_t watchdog_interval(const struct watchdog *watchdog)
{
    return MIN(TICK_INTERVAL, watchdog->ping_interval);
}

static void ping_loops(struct watchdog *watchdog)
{
    uint64_t now = watchdog->core->now();
    if (now + watchdog_interval(watchdog) / 2 < watchdog->next_ping)
        return;
    watchdog->next_ping = now + watchdog->ping_interval;
    if (!loops_ping(watchdog->loops))
        return;
    watchdog->status->last_ping = now;
    if (watchdog->is_supervised)
        sd_notify(0, "WATCHDOG=1");
}

/* Returns false once every device is lost. */
static bool watchdog_tick(struct watchdog *watchdog)
{
    static const struct error hung = {ERROR_DEVICE, "the device has hung (--device-timeout)"};
    static const struct error lost = {ERROR_DEVICE, "the device has failed for good"};
    if (watchdog->is_probed || watchdog->is_supervised)
        ping_loops(watchdog);
    if (watchdog->health == HEALTH_LOST)
        return false;

    device_set newly_hung;
    enum health_state health = monitor_examine(&watchdog->core->monitor, &newly_hung);
    if (health != watchdog->health)
        loops_set_outage(watchdog->loops, health == HEALTH_HUNG   ? &hung
                                          : health == HEALTH_LOST ? &lost
                                                                  : NULL);
    work_queue_wake(&watchdog->core->queue); /* after this, hung devices take no batches */
    if (newly_hung != 0)
        loops_give_up_on(watchdog->loops, newly_hung);
    watchdog->health = health;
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
static void watchdog_limit_exit(const struct watchdog *watchdog)
{
    bool is_stuck = monitor_is_stuck(&watchdog->core->monitor);
    uint64_t wait = is_stuck ? SECOND : watchdog->core->options.health.timeout;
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
    loops_drain(&server->loops);
    uv_timer_start(&server->tick, on_tick, 0, DRAIN_POLL_MS);
}

static void finish_if_drained(struct server *server)
{
    unsigned left = loops_count_connections(&server->loops);
    bool is_overdue = server->core->now() >= server->drain_end;
    if (left > 0 && !is_overdue)
        return;
    /* The restore may be waiting for a lost device. */
    if (server->restore.is_running && server->watchdog.health == HEALTH_LOST) {
        log_error("%s", server->error->message);
        _Exit(EXIT_FAILURE);
    }
    if (server->restore.is_running) {
        if (is_overdue) /* nothing interrupts a compiler or a self-test */
            watchdog_limit_exit(&server->watchdog);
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
    if (!watchdog_tick(&server->watchdog))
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
    loops_set_policy(&server->loops, &config.policy);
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

static bool open_sockets(struct server *server, struct error *error)
{
    const struct server_options *options = server->options;
    bool ok = adopt_sockets(server, error);
    server->is_first_port_picked = server->listener.count == 0 && options->address_count > 0 &&
                                   asks_for_any_port(options->addresses[0]);
    for (size_t i = 0; ok && i < options->address_count; i++)
        ok = open_socket(server, options->addresses[i], false, error);
    if (ok && server->listener.count == 0)
        ok = open_socket(server, WIRE_DEFAULT_ADDRESS, false, error);
    return ok && listener_accepts_config(&server->listener, server->config, error) &&
           (options->http == NULL || open_socket(server, options->http, true, error));
}

static bool open_store(struct server *server, struct error *error)
{
    const struct server_options *options = server->options;
    const char *address =
        server->is_first_port_picked ? NULL : server->listener.sockets[0].sock.address;
    return options->open_store(options->context, address, &server->core->store, error);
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
    watchdog_init(&server->watchdog, server->core, &server->loops, &server->status);
    publish_config(server);

    struct error error;
    if (!loops_start(&server->loops, server->core, &server->config->policy, &error) ||
        !open_sockets(server, &error) || !open_store(server, &error) ||
        !start_restoring(server, &error)) {
        drain(server, &error);
        return;
    }
    server->watchdog.is_probed = server->http.server != NULL;
    uint64_t interval = watchdog_interval(&server->watchdog) / MILLISECOND + 1;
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
        .status = {.was_reload_good = true, .start_date = time(NULL)},
        .error = error,
    };
    int status = uv_loop_init(&server.loop);
    if (status < 0)
        return FAIL(error, ERROR_NO_MEMORY, "cannot start the event loop: %s", uv_strerror(status));
    start(&server);
    uv_run(&server.loop, UV_RUN_DEFAULT);

    watchdog_limit_exit(&server.watchdog);
    http_stop(&server.http);
    loops_stop(&server.loops);
    uv_loop_close(&server.loop);
    return !server.failed;
}
