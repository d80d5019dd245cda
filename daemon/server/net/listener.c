#include "daemon/server/net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <uv.h>

#include "base/log.h"

#define KEEPALIVE_SECONDS 60
#define RETRY_MS 100
#define CLIENTS_PER_TURN 64
/* This many clients beyond the limit are sent an error. Any more are just closed. */
#define MAX_SURPLUS 256

/* ---- The settings that SIGHUP can change ---- */

static enum role role_of_anyone(const struct runtime_config *config)
{
    return config->policy.requires_certificates ? ROLE_NONE : config->policy.keyring.anonymous;
}

bool runtime_config_allows_exposure(const struct runtime_config *config, const char *address,
                                    struct error *error)
{
    return role_of_anyone(config) == ROLE_NONE || config->is_anonymous_given ||
           FAIL(error, ERROR_INVALID,
                "other hosts can reach %s, and nothing would stop them: give --admin-token-file, "
                "--query-token-file or --tls-client-ca; or, on a network that you trust, "
                "--anonymous admin",
                address);
}

static void warn_of_exposure(const struct runtime_config *config, const char *address)
{
    if (role_of_anyone(config) == ROLE_ADMIN)
        log_warning("anyone who can reach %s can read, replace and drop every index", address);
    else if (config->tls == NULL && config->policy.keyring.count > 0)
        log_warning("tokens travel to %s unencrypted: give --tls-certificate", address);
}

void runtime_config_clear(struct runtime_config *config)
{
    SSL_CTX_free(config->tls);
    config->tls = NULL;
}

/* ---- Listening sockets ---- */

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static void describe(const struct endpoint *endpoint, char *text, size_t size)
{
    const char *path = endpoint->local.sun_path;
    char host[INET6_ADDRSTRLEN] = "";
    uv_ip_name(&endpoint->any, host, sizeof host);
    if (endpoint->any.sa_family == AF_INET)
        snprintf(text, size, "%s:%u", host, ntohs(endpoint->v4.sin_port));
    else if (endpoint->any.sa_family == AF_INET6)
        snprintf(text, size, "[%s]:%u", host, ntohs(endpoint->v6.sin6_port));
    else /* an abstract name starts with a NUL, which systemd writes as '@' */
        snprintf(text, size, UNIX_PREFIX "%c%.*s", path[0] != '\0' ? path[0] : '@',
                 (int)sizeof endpoint->local.sun_path - 1, path + 1);
}

static bool cannot_listen(const char *address, const char *problem, struct error *error)
{
    return FAIL(error, ERROR_INVALID, "cannot listen on %s: %s", address, problem);
}

bool listen_address_resolve(const char *text, struct endpoint *endpoint, struct error *error)
{
    struct address address;
    const char *problem = address_parse(&address, text);
    if (problem != NULL)
        return cannot_listen(text, problem, error);
    *endpoint = (struct endpoint){.local = address.local, .size = sizeof address.local};
    if (address.is_unix)
        return true;

    struct addrinfo *found;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(address.host, address.port, &hints, &found);
    if (status != 0)
        return cannot_listen(text, gai_strerror(status), error);
    /* "localhost" may resolve to ::1 first on a host that has no IPv6. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = chosen->ai_next; other != NULL; other = other->ai_next) {
        if (other->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = other;
    }
    endpoint->size = chosen->ai_addrlen;
    memcpy(&endpoint->local, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

/* Whether the path is a socket that a dead daemon left behind. */
static bool is_abandoned(const struct endpoint *endpoint)
{
    struct stat status;
    if (lstat(endpoint->local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return false;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool refused = connect(probe, &endpoint->any, endpoint->size) != 0 && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static const char *path_of(const struct listen_socket *sock)
{
    return sock->address + strlen(UNIX_PREFIX);
}

static bool learn_address(struct listen_socket *sock)
{
    struct endpoint bound;
    if (!endpoint_of_socket(&bound, sock->fd))
        return false;
    sock->is_tcp = bound.any.sa_family != AF_UNIX;
    sock->is_local = endpoint_is_loopback(&bound);
    describe(&bound, sock->address, sizeof sock->address);
    if (!sock->is_tcp && bound.local.sun_path[0] != '\0')
        lstat(path_of(sock), &sock->file);
    return true;
}

bool listen_socket_open(struct listen_socket *sock, const char *address, struct error *error)
{
    struct endpoint endpoint;
    if (!listen_address_resolve(address, &endpoint, error))
        return false;
    int family = endpoint.any.sa_family;
    if (family == AF_UNIX && is_abandoned(&endpoint))
        unlink(endpoint.local.sun_path);

    *sock =
        (struct listen_socket){.fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (sock->fd >= 0) {
        set_option(sock->fd, SOL_SOCKET, SO_REUSEADDR, 1);
        bool is_bound = bind(sock->fd, &endpoint.any, endpoint.size) == 0 && learn_address(sock);
        sock->owns_file = is_bound && family == AF_UNIX;
        if (is_bound && listen(sock->fd, SOMAXCONN) == 0)
            return true;
    }
    cannot_listen(address, uv_strerror(uv_translate_sys_error(errno)), error);
    if (sock->fd >= 0)
        listen_socket_close(sock);
    return false;
}

bool listen_socket_adopt(struct listen_socket *sock, int fd, struct error *error)
{
    *sock = (struct listen_socket){.fd = fd};
    bool is_fit = sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, 1, 0) > 0 ||
                  sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) > 0;
    if (is_fit && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 && learn_address(sock))
        return true;
    /* The descriptor stays open: if it was never passed, the number is now that of a file of ours.
     */
    return FAIL(error, ERROR_INVALID,
                "descriptor %d from systemd is not a listening stream socket: the socket unit "
                "needs ListenStream, and no Accept",
                fd);
}

/* Returns a non-blocking socket and sets what to call its client; or -1, with errno. */
static int accept_socket(const struct listen_socket *sock, char *name, size_t name_size)
{
    struct endpoint client = {.size = sizeof client.local};
    int fd = accept4(sock->fd, &client.any, &client.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && sock->is_tcp) {
        describe(&client, name, name_size);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS / 10);
    } else if (fd >= 0) {
        struct ucred who = {.uid = (uid_t)-1};
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who});
        snprintf(name, name_size, "process %d of user %u", who.pid, who.uid);
    }
    return fd;
}

/* Whether it is a Unix socket that its own permissions, or its folder's, now close to other users.
 * An abstract one has none, and nor has one whose file the daemon cannot see. */
static bool is_restricted(const struct listen_socket *sock)
{
    struct stat file, folder;
    if (!S_ISSOCK(sock->file.st_mode) || lstat(path_of(sock), &file) != 0 ||
        file.st_dev != sock->file.st_dev || file.st_ino != sock->file.st_ino)
        return false;
    if ((file.st_mode & S_IWOTH) == 0)
        return true;
    /* No folder above its own counts: a mount or a working directory can lead past those. */
    char path[sizeof sock->address];
    snprintf(path, sizeof path, "%s", path_of(sock));
    return stat(dirname(path), &folder) == 0 && (folder.st_mode & S_IXOTH) == 0;
}

void listen_socket_close(struct listen_socket *sock)
{
    if (sock->owns_file)
        unlink(path_of(sock));
    close(sock->fd);
}

/* ---- The listener ---- */

static int open_reserve(void)
{
    return open("/", O_PATH | O_CLOEXEC);
}

/* Accepts a client and closes it. It would otherwise wait unanswered for as long as descriptors or
 * memory are short. */
static bool turn_away(struct listener *listener, const struct listen_socket *sock)
{
    if (listener->reserve >= 0)
        close(listener->reserve);
    int fd = accept4(sock->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        close(fd);
    listener->reserve = open_reserve();
    return fd >= 0;
}

/* Returns 0 or an errno. */
static int accept_client(struct listener *listener, const struct listen_socket *sock)
{
    struct accepted_socket *accepted = malloc(sizeof *accepted);
    if (accepted == NULL)
        return ENOMEM;
    accepted->fd = accept_socket(sock, accepted->name, sizeof accepted->name);
    int failure = accepted->fd < 0 ? errno : 0;
    uint64_t most = listener->config->policy.limits.max_connections + MAX_SURPLUS;
    if (accepted->fd >= 0 && loops_count_connections(listener->loops) < most) {
        accepted->is_tcp = sock->is_tcp;
        accepted->is_restricted = is_restricted(sock);
        accepted->tls = sock->is_tcp ? listener->config->tls : NULL;
        if (accepted->tls != NULL)
            SSL_CTX_up_ref(accepted->tls);
        loops_assign(listener->loops, accepted);
        return 0;
    }
    if (accepted->fd >= 0)
        close(accepted->fd);
    free(accepted);
    return failure;
}

static void on_retry(uv_timer_t *timer)
{
    listener_start(timer->data);
}

static void on_clients(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = poll->data;
    const struct listen_socket *sock = &CONTAINER_OF(poll, struct watched_socket, poll)->sock;
    (void)events;
    int failure = -status;
    for (int i = 0; failure == 0 && i < CLIENTS_PER_TURN; i++)
        failure = accept_client(listener, sock);
    if (failure == 0 || failure == EAGAIN || failure == EINTR || failure == ECONNABORTED)
        return;

    log_throttled(LEVEL_WARNING, "accepting on %s: %s", sock->address, uv_strerror(-failure));
    if ((failure == EMFILE || failure == ENFILE || failure == ENOMEM) && turn_away(listener, sock))
        return;
    uv_poll_stop(poll);
    uv_timer_start(&listener->retry, on_retry, RETRY_MS, 0);
}

void listener_init(struct listener *listener, uv_loop_t *loop, struct loops *loops,
                   const struct runtime_config *config)
{
    *listener = (struct listener){.loops = loops, .config = config, .reserve = open_reserve()};
    uv_timer_init(loop, &listener->retry);
    listener->retry.data = listener;
}

bool listener_add(struct listener *listener, struct listen_socket *sock, struct error *error)
{
    struct watched_socket *watched = &listener->sockets[listener->count];
    int status = listener->count < MAX_LISTEN_SOCKETS
                     ? uv_poll_init(listener->retry.loop, &watched->poll, sock->fd)
                     : UV_EMFILE;
    if (status < 0) {
        listen_socket_close(sock);
        return cannot_listen(sock->address, uv_strerror(status), error);
    }
    watched->sock = *sock;
    watched->poll.data = listener;
    listener->count++;
    return true;
}

bool listener_accepts_config(const struct listener *listener, const struct runtime_config *config,
                             struct error *error)
{
    for (size_t i = 0; i < listener->count; i++) {
        const struct listen_socket *sock = &listener->sockets[i].sock;
        if (!sock->is_local && !runtime_config_allows_exposure(config, sock->address, error))
            return false;
        if (!sock->is_local)
            warn_of_exposure(config, sock->address);
    }
    return true;
}

void listener_start(struct listener *listener)
{
    for (size_t i = 0; i < listener->count; i++)
        uv_poll_start(&listener->sockets[i].poll, UV_READABLE, on_clients);
}

void listener_close(struct listener *listener)
{
    for (size_t i = 0; i < listener->count; i++) {
        uv_close((uv_handle_t *)&listener->sockets[i].poll, NULL);
        listen_socket_close(&listener->sockets[i].sock);
    }
    uv_close((uv_handle_t *)&listener->retry, NULL);
    if (listener->reserve >= 0)
        close(listener->reserve);
}
