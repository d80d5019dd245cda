#include "daemon/net/server.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/net/listener.h"

static const int stop_signals[] = {SIGTERM, SIGINT};
#define STOP_SIGNALS (sizeof stop_signals / sizeof *stop_signals)

struct server {
    uv_loop_t loop;
    uv_async_t bell;
    uv_prepare_t before_poll;
    uv_signal_t signals[STOP_SIGNALS];
    struct mailbox mailbox;
    struct connections connections;
    struct listener listeners[MAX_LISTENERS];
    size_t listener_count;
    bool stopping;
};

static void ring(struct mailbox *mailbox)
{
    uv_async_send(&CONTAINER_OF(mailbox, struct server, mailbox)->bell);
}

/* The bell is the last handle, and stays until every task is home. */
static void finish_if_idle(struct server *server)
{
    if (server->stopping && server->mailbox.away == 0)
        uv_close((uv_handle_t *)&server->bell, NULL);
}

static void on_bell(uv_async_t *bell)
{
    struct server *server = bell->loop->data;
    sessions_deliver(&server->mailbox);
    finish_if_idle(server);
}

static void on_before_poll(uv_prepare_t *handle)
{
    struct server *server = handle->loop->data;
    connections_attend(&server->connections);
}

static void stop(struct server *server)
{
    server->stopping = true;
    for (size_t i = 0; i < server->listener_count; i++)
        listener_close(&server->listeners[i]);
    connections_close(&server->connections);
    for (size_t i = 0; i < STOP_SIGNALS; i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    uv_close((uv_handle_t *)&server->before_poll, NULL);
    finish_if_idle(server);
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

bool server_run(struct service *service, const char *const *addresses, size_t count,
                struct error *error)
{
    struct server server = {0};
    uv_loop_t *loop = &server.loop;
    int status = uv_loop_init(loop);
    if (status == 0 && (status = uv_async_init(loop, &server.bell, on_bell)) < 0)
        uv_loop_close(loop);
    if (status < 0)
        return FAIL(error, ERROR_NO_MEMORY, "cannot start the event loop: %s", uv_strerror(status));

    loop->data = &server;
    mailbox_init(&server.mailbox, ring);
    connections_init(&server.connections, service, &server.mailbox);
    uv_prepare_init(loop, &server.before_poll);
    uv_prepare_start(&server.before_poll, on_before_poll);
    for (size_t i = 0; i < STOP_SIGNALS; i++) {
        uv_signal_init(loop, &server.signals[i]);
        uv_signal_start(&server.signals[i], on_signal, stop_signals[i]);
    }

    bool ok = true;
    for (size_t i = 0; ok && i < count; i++, server.listener_count++)
        ok = listener_open(&server.listeners[i], loop, &server.connections, addresses[i], error);
    if (ok)
        announce(&server, service->engine);
    else
        stop(&server);

    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return ok;
}
