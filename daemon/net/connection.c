#include "daemon/net/connection.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/net/outbox.h"
#include "daemon/service/request.h"
#include "proto/util/clock.h"

/* Closing a socket with unread bytes resets it, which can destroy our last words on their way. So
 * we read on, for this long at most, until the client has heard them and closed. */
#define LINGER_MS 2000
#define KEEPALIVE_SECONDS 60
/* About the most that a connection reads, and writes, before the others have their turn. */
#define TURN_BYTES ((size_t)512 << 10)

enum state {
    OPEN,
    LINGERING, /* the session is closed; its last replies are being written */
    CLOSING,   /* libuv has yet to hand back the handles */
};

struct connection {
    union socket socket;
    uv_timer_t timer; /* for the session's next deadline, or the end of lingering */
    uv_shutdown_t shutdown;
    struct connections *group;
    struct list in_all, in_stirred;

    enum state state;
    bool reading;
    bool broken; /* a reply was lost, so nothing after it can be trusted */
    bool heard_end, saying_end, said_end;
    int handles;    /* not yet closed */
    uint64_t timed; /* the deadline that the timer is set for */

    struct frame_reader reader;
    size_t intake; /* bytes read in this turn */
    struct session session;
    struct peer peer;
    struct outbox outbox;
};

static void stir(struct connection *connection)
{
    if (connection->state != CLOSING && list_empty(&connection->in_stirred))
        list_append(&connection->group->stirred, &connection->in_stirred);
}

/* ---- Closing ---- */

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->handles > 0)
        return;
    outbox_clear(&connection->outbox);
    frame_reader_clear(&connection->reader);
    free(connection);
}

static void close_now(struct connection *connection)
{
    if (connection->state == CLOSING)
        return;
    if (connection->state == OPEN)
        session_close(&connection->session);
    connection->state = CLOSING;
    connection->group->count--;
    list_remove(&connection->in_all);
    list_remove(&connection->in_stirred);
    uv_close(&connection->socket.handle, on_closed);
    uv_close((uv_handle_t *)&connection->timer, on_closed);
}

static void on_timer(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    connection->timed = NEVER;
    if (connection->state == LINGERING)
        close_now(connection);
    else
        stir(connection);
}

static void on_shut_down(uv_shutdown_t *request, int status)
{
    struct connection *connection = request->handle->data;
    connection->said_end = true;
    if (status < 0 || connection->heard_end)
        close_now(connection);
}

static void set_reading(struct connection *connection, bool reading);

static void linger(struct connection *connection)
{
    session_close(&connection->session);
    connection->state = LINGERING;
    set_reading(connection, !connection->heard_end);
    uv_timer_start(&connection->timer, on_timer, LINGER_MS, 0);
    stir(connection);
}

static void say_end(struct connection *connection)
{
    connection->saying_end = true;
    if (uv_shutdown(&connection->shutdown, &connection->socket.stream, on_shut_down) < 0)
        connection->broken = true;
}

/* ---- Writing ---- */

static void queue_frame(struct peer *peer, struct frame *frame)
{
    struct connection *connection = CONTAINER_OF(peer, struct connection, peer);
    if (frame == NULL)
        connection->broken = true;
    else
        outbox_add(&connection->outbox, frame);
    stir(connection);
}

static void on_unstuck(uv_write_t *request, int status)
{
    struct connection *connection = request->handle->data;
    outbox_unstick(&connection->outbox);
    if (status < 0)
        close_now(connection);
    else
        stir(connection);
}

/* ---- Reading ---- */

static void refuse(struct connection *connection, const struct error *error)
{
    session_send_error(&connection->session, 0, error);
    linger(connection);
}

static void give_up_buffer(struct connection *connection)
{
    if (connection->reader.capacity <= KEPT_BYTES)
        frame_reader_pass(&connection->reader, &connection->group->spare);
    else
        frame_reader_clear(&connection->reader);
}

/* Hands over whole frames for as long as the session takes them, and reads only if it took all. */
static void take_requests(struct connection *connection)
{
    struct frame_reader *reader = &connection->reader;
    while (!session_is_saturated(&connection->session) && !connection->broken) {
        const uint8_t *message;
        size_t size;
        struct error error;
        switch (frame_reader_next(reader, &message, &size)) {
        case FRAME_READY:
            if (request_receive(&connection->session, message, size))
                continue;
            linger(connection);
            return;
        case FRAME_OVERSIZED:
            error_set(&error, ERROR_LIMIT,
                      "oversized frame: %zu bytes, above the limit of %u (--max-frame)", size,
                      reader->limit);
            refuse(connection, &error);
            return;
        case FRAME_PARTIAL:
            if (!frame_reader_pending(reader))
                give_up_buffer(connection);
            set_reading(connection, connection->intake < TURN_BYTES);
            return;
        }
    }
    set_reading(connection, false);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    struct connection *connection = handle->data;
    (void)suggested;
    if (connection->state == LINGERING)
        frame_reader_clear(&connection->reader);
    else if (connection->reader.buffer == NULL)
        frame_reader_pass(&connection->group->spare, &connection->reader);
    size_t size = 0;
    uint8_t *space = frame_reader_space(&connection->reader, &size);
    *buffer = uv_buf_init((char *)space, (unsigned)size);
}

static void on_end(struct connection *connection)
{
    static const struct error truncated = {
        ERROR_PROTOCOL, "truncated frame: the connection ended in the middle of it"};
    connection->heard_end = true;
    connection->reading = false;
    if (connection->state == OPEN && frame_reader_pending(&connection->reader))
        refuse(connection, &truncated);
    else if (connection->state == OPEN)
        linger(connection);
    else if (connection->said_end)
        close_now(connection);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct connection *connection = stream->data;
    (void)buffer;
    if (size == UV_EOF) {
        on_end(connection);
    } else if (size < 0) {
        close_now(connection);
    } else if (connection->state == OPEN) {
        connection->intake += (size_t)size;
        frame_reader_commit(&connection->reader, (size_t)size);
        take_requests(connection);
        stir(connection);
    }
}

static void set_reading(struct connection *connection, bool reading)
{
    if (reading == connection->reading)
        return;
    connection->reading = reading;
    if (!reading)
        uv_read_stop(&connection->socket.stream);
    else if (uv_read_start(&connection->socket.stream, on_allocate, on_read) < 0)
        connection->broken = true;
}

/* ---- Attending ---- */

static void set_timer(struct connection *connection)
{
    uint64_t deadline = connection->session.deadline;
    if (deadline == connection->timed)
        return;
    connection->timed = deadline;
    if (deadline == NEVER) {
        uv_timer_stop(&connection->timer);
        return;
    }
    /* Never 0, which would starve the sockets if the timer came early and was set again. */
    uint64_t now = connection->group->desk->service->now();
    uint64_t wait = (deadline > now ? deadline - now : 0) / MILLISECOND + 1;
    uv_update_time(connection->timer.loop);
    uv_timer_start(&connection->timer, on_timer, wait, 0);
}

/* Writing comes first, because it makes room for the rest. */
static void attend(struct connection *connection)
{
    struct outbox *outbox = &connection->outbox;
    connection->intake = 0;
    if (connection->broken ||
        !outbox_write(outbox, &connection->socket.stream, TURN_BYTES, on_unstuck)) {
        close_now(connection);
        return;
    }
    if (connection->state == OPEN) {
        session_advance(&connection->session);
        take_requests(connection);
    }
    if (connection->state == OPEN)
        set_timer(connection);
    else if (outbox->frames == NULL && !connection->saying_end)
        say_end(connection);
    if (!connection->broken && !outbox_can_write(outbox))
        list_remove(&connection->in_stirred);
}

void connections_attend(struct connections *connections)
{
    LIST_EACH (link, &connections->stirred)
        attend(CONTAINER_OF(link, struct connection, in_stirred));
}

void connections_init(struct connections *connections, struct desk *desk)
{
    *connections = (struct connections){.desk = desk};
    list_init(&connections->all);
    list_init(&connections->stirred);
}

static int adopt(union socket *socket, int fd)
{
    if (socket->handle.type != UV_TCP)
        return uv_pipe_open(&socket->pipe, fd);
    int status = uv_tcp_open(&socket->tcp, fd);
    if (status == 0) {
        uv_tcp_nodelay(&socket->tcp, 1);
        uv_tcp_keepalive(&socket->tcp, 1, KEEPALIVE_SECONDS);
    }
    return status;
}

void connections_open(struct connections *connections, uv_loop_t *loop, int fd, uv_handle_type type)
{
    struct connection *connection = malloc(sizeof *connection);
    if (connection == NULL) {
        log_warning("turned a client away: the host is out of memory");
        connections->count--;
        close(fd);
        return;
    }
    *connection = (struct connection){
        .group = connections,
        .handles = 2,
        .timed = NEVER,
        .reader.limit = connections->desk->service->options.max_frame,
        .peer = {queue_frame, &connection->outbox.memory},
    };
    list_append(&connections->all, &connection->in_all);
    list_init(&connection->in_stirred);
    outbox_init(&connection->outbox);
    session_init(&connection->session, connections->desk, &connection->peer);
    socket_init(&connection->socket, loop, type);
    uv_timer_init(loop, &connection->timer);
    connection->socket.handle.data = connection->timer.data = connection;

    if (adopt(&connection->socket, fd) < 0) {
        close(fd);
        connection->broken = true;
    }
    stir(connection);
}

void connections_close(struct connections *connections)
{
    LIST_EACH (link, &connections->all)
        close_now(CONTAINER_OF(link, struct connection, in_all));
}

void connections_clear(struct connections *connections)
{
    frame_reader_clear(&connections->spare);
}
