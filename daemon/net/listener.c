#include "daemon/net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"

#define RETRY_MS 100
#define CLIENTS_PER_TURN 64
/* So many clients beyond the limit are being told so. Any more are just closed. */
#define MOST_SURPLUS 256

static int open_reserve(void)
{
    return open("/", O_PATH | O_CLOEXEC);
}

/* Without this, a client would wait unanswered for as long as descriptors or memory are short. */
static bool turn_away(struct listener *listener, const struct port *port)
{
    if (listener->reserve >= 0)
        close(listener->reserve);
    int fd = accept4(port->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        close(fd);
    listener->reserve = open_reserve();
    return fd >= 0;
}

/* Returns 0 or an errno. */
static int accept_client(struct listener *listener, const struct port *port)
{
    struct arrival *arrival = malloc(sizeof *arrival);
    if (arrival == NULL)
        return ENOMEM;
    arrival->fd = port_accept(port, arrival->name, sizeof arrival->name);
    int failure = arrival->fd < 0 ? errno : 0;
    uint64_t most = listener->rules->policy.limits.max_connections + MOST_SURPLUS;
    if (arrival->fd >= 0 && loops_count_connections(listener->loops) < most) {
        arrival->is_tcp = port->is_tcp;
        arrival->is_restricted = port_is_restricted(port);
        arrival->tls = port->is_tcp ? listener->rules->tls : NULL;
        if (arrival->tls != NULL)
            SSL_CTX_up_ref(arrival->tls);
        loops_assign(listener->loops, arrival);
        return 0;
    }
    if (arrival->fd >= 0)
        close(arrival->fd);
    free(arrival);
    return failure;
}

static void on_retry(uv_timer_t *timer)
{
    listener_start(timer->data);
}

static void on_clients(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = poll->data;
    const struct port *port = &CONTAINER_OF(poll, struct gateway, poll)->port;
    (void)events;
    int failure = -status;
    for (int i = 0; failure == 0 && i < CLIENTS_PER_TURN; i++)
        failure = accept_client(listener, port);
    if (failure == 0 || failure == EAGAIN || failure == EINTR || failure == ECONNABORTED)
        return;

    log_throttled(LEVEL_WARNING, "accepting on %s: %s", port->address, uv_strerror(-failure));
    if ((failure == EMFILE || failure == ENFILE || failure == ENOMEM) && turn_away(listener, port))
        return;
    uv_poll_stop(poll);
    uv_timer_start(&listener->retry, on_retry, RETRY_MS, 0);
}

void listener_init(struct listener *listener, uv_loop_t *loop, struct loops *loops,
                   const struct rules *rules)
{
    *listener =
        (struct listener){.loop = loop, .loops = loops, .rules = rules, .reserve = open_reserve()};
    uv_timer_init(loop, &listener->retry);
    listener->retry.data = listener;
}

bool listener_add(struct listener *listener, struct port *port, struct error *error)
{
    struct gateway *gateway = &listener->gateways[listener->count];
    int status = listener->count < MAX_PORTS
                     ? uv_poll_init(listener->loop, &gateway->poll, port->fd)
                     : UV_EMFILE;
    if (status < 0) {
        port_close(port);
        return FAIL(error, ERROR_INVALID, "cannot listen on %s: %s", port->address,
                    uv_strerror(status));
    }
    gateway->port = *port;
    gateway->poll.data = listener;
    listener->count++;
    return true;
}

bool listener_accepts_rules(const struct listener *listener, const struct rules *rules,
                            struct error *error)
{
    for (size_t i = 0; i < listener->count; i++) {
        const struct port *port = &listener->gateways[i].port;
        if (!port->is_local && !rules_allow_exposure(rules, port->address, error))
            return false;
        if (!port->is_local)
            rules_warn_of_exposure(rules, port->address);
    }
    return true;
}

void listener_start(struct listener *listener)
{
    for (size_t i = 0; i < listener->count; i++)
        uv_poll_start(&listener->gateways[i].poll, UV_READABLE, on_clients);
}

void listener_close(struct listener *listener)
{
    for (size_t i = 0; i < listener->count; i++) {
        uv_close((uv_handle_t *)&listener->gateways[i].poll, NULL);
        port_close(&listener->gateways[i].port);
    }
    uv_close((uv_handle_t *)&listener->retry, NULL);
    if (listener->reserve >= 0)
        close(listener->reserve);
}
