#include "daemon/net/connection.h"

#include <stdlib.h>

#include "proto/util/clock.h"

/* Closing a socket with unread bytes resets it, which can destroy our last words on their way. So
 * we read on, for this long at most, until the client has heard them and closed. */
#define LINGER_MS 2000
#define FRAMES_PER_WRITE 256
#define KEEPALIVE_SECONDS 60
/* What a frame takes beyond its bytes, which for a small one is most of its memory. */
#define FRAME_OVERHEAD 96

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
    bool heard_end, said_end;
    int handles;    /* not yet closed */
    uint64_t timed; /* the deadline that the timer is set for */

    struct frame_reader reader;
    struct session session;
    struct peer peer;
    struct frame *queued, **queue_end;
};

struct write {
    uv_write_t request;
    struct frame *frames;
};

static void stir(struct connection *connection)
{
    if (connection->state != CLOSING && list_empty(&connection->in_stirred))
        list_append(&connection->group->stirred, &connection->in_stirred);
}

static void release_frames(struct connection *connection, struct frame *frames)
{
    while (frames != NULL) {
        struct frame *frame = frames;
        frames = frame->next;
        connection->peer.unsent -= frame->size + FRAME_OVERHEAD;
        free(frame);
    }
}

/* ---- Closing ---- */

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->handles > 0)
        return;
    release_frames(connection, connection->queued);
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

static void write_queued(struct connection *connection);
static void set_reading(struct connection *connection, bool reading);

static void linger(struct connection *connection)
{
    session_close(&connection->session);
    connection->state = LINGERING;
    write_queued(connection);
    set_reading(connection, !connection->heard_end);
    uv_timer_start(&connection->timer, on_timer, LINGER_MS, 0);
    if (connection->broken ||
        uv_shutdown(&connection->shutdown, &connection->socket.stream, on_shut_down) < 0)
        close_now(connection);
}

/* ---- Writing ---- */

static void queue_frame(struct peer *peer, struct frame *frame)
{
    struct connection *connection = CONTAINER_OF(peer, struct connection, peer);
    if (frame == NULL) {
        connection->broken = true;
    } else {
        *connection->queue_end = frame;
        connection->queue_end = &frame->next;
        peer->unsent += frame->size + FRAME_OVERHEAD;
    }
    stir(connection);
}

static void on_written(uv_write_t *request, int status)
{
    struct write *write = CONTAINER_OF(request, struct write, request);
    struct connection *connection = request->handle->data;
    release_frames(connection, write->frames);
    free(write);
    if (status < 0)
        close_now(connection);
    else
        stir(connection);
}

/* Sets `broken` if it fails. */
static void write_queued(struct connection *connection)
{
    while (connection->queued != NULL && !connection->broken) {
        struct write *write = malloc(sizeof *write);
        if (write == NULL) {
            connection->broken = true;
            return;
        }
        uv_buf_t buffers[FRAMES_PER_WRITE];
        unsigned count = 0;
        struct frame **end = &write->frames;
        for (*end = connection->queued; *end != NULL && count < FRAMES_PER_WRITE;
             end = &(*end)->next)
            buffers[count++] = uv_buf_init((char *)(*end)->bytes, (unsigned)(*end)->size);
        connection->queued = *end;
        *end = NULL;
        if (connection->queued == NULL)
            connection->queue_end = &connection->queued;

        if (uv_write(&write->request, &connection->socket.stream, buffers, count, on_written) < 0) {
            release_frames(connection, write->frames);
            free(write);
            connection->broken = true;
        }
    }
}

/* ---- Reading ---- */

static void refuse(struct connection *connection, const struct error *error)
{
    session_complain(&connection->session, error);
    linger(connection);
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
            if (session_receive(&connection->session, message, size))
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
                frame_reader_clear(reader); /* an idle client holds no buffer */
            set_reading(connection, true);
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
    uint64_t now = connection->group->service->now();
    uint64_t wait = (deadline > now ? deadline - now : 0) / MILLISECOND + 1;
    uv_update_time(connection->timer.loop);
    uv_timer_start(&connection->timer, on_timer, wait, 0);
}

static void attend(struct connection *connection)
{
    if (connection->state == OPEN) {
        session_advance(&connection->session);
        take_requests(connection);
    }
    if (connection->state == OPEN) {
        write_queued(connection);
        set_timer(connection);
    }
    list_remove(&connection->in_stirred);
    if (connection->broken)
        close_now(connection);
}

void connections_attend(struct connections *connections)
{
    LIST_EACH (link, &connections->stirred)
        attend(CONTAINER_OF(link, struct connection, in_stirred));
}

void connections_init(struct connections *connections, struct service *service,
                      struct mailbox *mailbox)
{
    *connections = (struct connections){.service = service, .mailbox = mailbox};
    list_init(&connections->all);
    list_init(&connections->stirred);
}

bool connections_accept(struct connections *connections, uv_stream_t *listener)
{
    struct connection *connection = malloc(sizeof *connection);
    if (connection == NULL)
        return false;
    *connection = (struct connection){
        .group = connections,
        .handles = 2,
        .timed = NEVER,
        .reader.limit = connections->service->options.max_frame,
        .peer.send = queue_frame,
        .queue_end = &connection->queued,
    };
    list_append(&connections->all, &connection->in_all);
    list_init(&connection->in_stirred);
    session_init(&connection->session, connections->service, connections->mailbox,
                 &connection->peer);

    union socket *socket = &connection->socket;
    if (listener->type == UV_TCP) {
        uv_tcp_init(listener->loop, &socket->tcp);
        uv_tcp_nodelay(&socket->tcp, 1);
        uv_tcp_keepalive(&socket->tcp, 1, KEEPALIVE_SECONDS);
    } else {
        uv_pipe_init(listener->loop, &socket->pipe, 0);
    }
    uv_timer_init(listener->loop, &connection->timer);
    socket->handle.data = connection->timer.data = connection;

    if (uv_accept(listener, &socket->stream) < 0)
        close_now(connection);
    else
        stir(connection);
    return true;
}

void connections_close(struct connections *connections)
{
    LIST_EACH (link, &connections->all)
        close_now(CONTAINER_OF(link, struct connection, in_all));
}
