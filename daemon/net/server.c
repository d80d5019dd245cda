#include "daemon/net/server.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/net/listener.h"

static const int stop_signals[] = {SIGTERM, SIGINT};
#define STOP_SIGNALS (sizeof stop_signals / sizeof *stop_signals)

struct server {
    uv_loop_t loop;
    uv_signal_t signals[STOP_SIGNALS];
    struct listener listeners[MAX_LISTENERS];
    size_t listener_count;
    struct loops loops;
};

static void stop(struct server *server)
{
    for (size_t i = 0; i < server->listener_count; i++)
        listener_close(&server->listeners[i]);
    for (size_t i = 0; i < STOP_SIGNALS; i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
}

static void on_signal(uv_signal_t *handle, int number)
{
    log_line("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    sd_notify(0, "STOPPING=1");
    stop(handle->loop->data);
}

static void announce(const struct server *server, const struct engine *engine)
{
    for (size_t i = 0; i < server->listener_count; i++) {
        if (!server->listeners[i].is_local)
            log_warning("anyone who can reach %s can read, replace and drop every index",
                        server->listeners[i].address);
    }
    for (size_t i = 0; i < server->listener_count; i++)
        log_line("listening on %s", server->listeners[i].address);
    sd_notifyf(0, "READY=1\nSTATUS=Serving from %s", engine->name);
}

bool server_run(struct service *service, const struct server_options *options, struct error *error)
{
    struct server server = {0};
    uv_loop_t *loop = &server.loop;
    int status = uv_loop_init(loop);
    if (status < 0)
        return FAIL(error, ERROR_NO_MEMORY, "cannot start the event loop: %s", uv_strerror(status));

    loop->data = &server;
    for (size_t i = 0; i < STOP_SIGNALS; i++) {
        uv_signal_init(loop, &server.signals[i]);
        uv_signal_start(&server.signals[i], on_signal, stop_signals[i]);
    }

    bool ok = loops_start(&server.loops, options->loops, service, error);
    for (size_t i = 0; ok && i < options->address_count; i++, server.listener_count++)
        ok = listener_open(&server.listeners[i], loop, &server.loops, options->addresses[i], error);
    if (ok)
        announce(&server, service->engine);
    else
        stop(&server);

    uv_run(loop, UV_RUN_DEFAULT);
    loops_stop(&server.loops);
    uv_loop_close(loop);
    return ok;
}
