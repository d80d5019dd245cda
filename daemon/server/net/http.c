#include "daemon/server/net/http.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define MAX_CONNECTIONS 256U
#define CONNECTION_MEMORY ((size_t)8 << 10)
#define TIMEOUT_SECONDS 10U
/* A loop that has not answered for this long never will. */
#define LIVENESS (30 * SECOND)

#define TEXT "text/plain; charset=utf-8"

/* Takes the response, which is NULL if memory was short. */
static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     const char *type, struct MHD_Response *response)
{
    if (response == NULL)
        return MHD_NO;
    bool ok = MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type) &&
              MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD") &&
              MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return ok ? MHD_YES : MHD_NO;
}

static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status,
                                 const char *text)
{
    return send_response(
        connection, status, TEXT,
        MHD_create_response_from_buffer(strlen(text), (char *)text, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result send_metrics(const struct http *http, struct MHD_Connection *connection)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out == NULL)
        return MHD_NO;
    metrics_write(out, http->core, http->status);
    bool is_whole = !ferror(out);
    is_whole &= fclose(out) == 0 && text != NULL;
    struct MHD_Response *response =
        is_whole ? MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE) : NULL;
    if (response == NULL)
        free(text);
    return send_response(connection, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                         response);
}

/* The fault is NULL if all is well. */
static enum MHD_Result answer_probe(struct MHD_Connection *connection, const char *fault)
{
    return fault == NULL ? send_text(connection, MHD_HTTP_OK, "ok\n")
                         : send_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, fault);
}

static const char *why_dead(const struct http *http)
{
    uint64_t end = http->status->last_ping + LIVENESS;
    return http->core->now() < end ? NULL : "an event loop is stuck\n";
}

/* NOLINTBEGIN(readability-non-const-parameter): it is an MHD_AccessHandlerCallback */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    const struct http *http = context;
    (void)version, (void)body, (void)body_size, (void)state;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
    if (strcmp(path, "/metrics") == 0)
        return send_metrics(http, connection);
    if (strcmp(path, "/readyz") == 0)
        return answer_probe(connection, server_why_unready(http->status, http->core));
    if (strcmp(path, "/livez") == 0)
        return answer_probe(connection, why_dead(http));
    return send_text(connection, MHD_HTTP_NOT_FOUND, "try /metrics, /livez or /readyz\n");
}

bool http_start(struct http *http, const struct listen_socket *sock, struct core *core,
                const struct server_status *status, struct error *error)
{
    *http = (struct http){.sock = *sock, .core = core, .status = status};
    /* clang-format off */
    http->server = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, sock->fd,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, TIMEOUT_SECONDS,
        MHD_OPTION_END);
    /* clang-format on */
    if (http->server != NULL)
        return true;
    listen_socket_close(&http->sock);
    return FAIL(error, ERROR_NO_MEMORY, "cannot serve HTTP on %s", sock->address);
}

void http_stop(struct http *http)
{
    if (http->server == NULL)
        return;
    /* Otherwise stopping would shut the socket down, and systemd may pass it to the next daemon. */
    MHD_quiesce_daemon(http->server);
    MHD_stop_daemon(http->server);
    listen_socket_close(&http->sock);
}
