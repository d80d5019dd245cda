#include "daemon/server/net/connection.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/server/net/share.h"
#include "daemon/server/protobuf/front.h"
#include "daemon/server/requests.h"

/* Buffers up to this size are not counted: the limit on connections bounds them. */
#define SMALL_BUFFER ((size_t)32 << 10)
#define FRAMES_PER_WRITE 256
/* What a frame takes beyond its bytes, which for a small one is most of its memory. */
#define FRAME_OVERHEAD 160
/* Closing a socket with unread bytes resets it, which can destroy the last replies on their way. So
 * a connection reads on, for this long at most, until the client has them and closes. */
#define LINGER (2 * SECOND)
/* About the most that a connection reads, and writes, before the others have their turn. */
#define TURN_BYTES ((size_t)512 << 10)
/* What a request counts for in a turn, besides its bytes. */
#define REQUEST_BYTES 256
/* No event tells that a socket has sent all that it holds. */
#define FLUSH_POLL (10 * MILLISECOND)

static void mark_pending(struct connection *connection)
{
    if (connection->state != CONNECTION_CLOSING && list_empty(&connection->in_pending))
        list_append(&connection->group->pending, &connection->in_pending);
}

/* ---- The read buffer ---- */

static void account(struct connection *connection)
{
    size_t size = connection->reader.capacity > SMALL_BUFFER ? connection->reader.capacity : 0;
    if (size != connection->reader_load)
        connection->group->context->core->load.arriving += size - connection->reader_load;
    connection->reader_load = size;
}

/* As frame_reader_space(). A connection without a buffer first takes its loop's spare. */
static uint8_t *read_buffer_space(struct connection *connection, size_t *size, struct error *error)
{
    const struct loop_context *context = connection->group->context;
    struct frame_reader *reader = &connection->reader;
    uint64_t most = context->policy.limits.max_queue;
    bool is_full = context->core->load.arriving - connection->reader_load >= most;
    /* The spare may be large, and an unauthenticated client could keep it. */
    if (reader->buffer == NULL && connection->session.role != ROLE_NONE && !is_full)
        frame_reader_pass(&connection->group->spare, reader);

    size_t need = frame_reader_need(reader);
    if (is_full && need > SMALL_BUFFER && need > reader->capacity) {
        error_set(error, ERROR_BUSY,
                  "the server is busy: frames that are still arriving reached the limit of %" PRIu64
                  " bytes (--max-queue)",
                  most);
        return NULL;
    }
    uint8_t *space = frame_reader_space(reader, size);
    if (space == NULL)
        error_no_memory(error);
    return space;
}

/* After reading, gives an empty buffer up, to be the spare. */
static void read_buffer_release(struct connection *connection)
{
    struct frame_reader *reader = &connection->reader;
    if (!frame_reader_pending(reader) && reader->capacity <= KEPT_BYTES)
        frame_reader_pass(reader, &connection->group->spare);
    else if (!frame_reader_pending(reader))
        frame_reader_clear(reader);
    account(connection);
}

/* ---- The write queue ---- */

static void write_queue_add(struct write_queue *queue, struct frame *frame)
{
    *queue->end = frame;
    queue->end = &frame->next;
    queue->memory += frame->size + FRAME_OVERHEAD;
}

static void drop_first(struct write_queue *queue)
{
    struct frame *frame = queue->frames;
    queue->frames = frame->next;
    if (queue->frames == NULL)
        queue->end = &queue->frames;
    queue->memory -= frame->size + FRAME_OVERHEAD;
    free(frame);
}

/* Writes many frames at once, stopping when they pass `bytes`. Returns as stream_write(). */
static ssize_t write_queue_write(struct write_queue *queue, struct stream *stream, size_t bytes)
{
    struct iovec pieces[FRAMES_PER_WRITE];
    unsigned count = 0;
    size_t total = 0, skipped = queue->written;
    struct frame *frame = queue->frames;
    do {
        pieces[count] = (struct iovec){frame->bytes + skipped, frame->size - skipped};
        total += pieces[count++].iov_len;
        skipped = 0;
    } while ((frame = frame->next) != NULL && count < FRAMES_PER_WRITE && total < bytes);

    ssize_t written = stream_write(stream, pieces, count);
    queue->is_blocked = written < (ssize_t)total;
    queue->written += written > 0 ? (size_t)written : 0;
    while (queue->frames != NULL && queue->written >= queue->frames->size) {
        queue->written -= queue->frames->size;
        drop_first(queue);
    }
    return written;
}

/* ---- Timeouts ---- */

/* Starts a wait, unless it is under way; or ends it. */
static void set_wait(struct connection *connection, enum wait wait, bool is_waiting, uint64_t now)
{
    uint64_t *since = &connection->waiting_since[wait];
    *since = is_waiting ? MIN(*since, now) : NEVER;
}

/* When the first wait runs out, or NEVER. If that is no later than `now`, the error says which. */
static uint64_t first_timeout(const struct connection *connection, uint64_t now,
                              struct error *error)
{
    const struct limits *limits = &connection->group->context->policy.limits;
    const struct {
        uint64_t timeout;
        const char *complaint, *setting;
    } waits[WAITS] = {
        [WAIT_HELLO] = {limits->hello_timeout, "no greeting came", "hello-timeout"},
        [WAIT_USER] = {limits->hello_timeout, "the name service gave no answer", "hello-timeout"},
        [WAIT_FRAME] = {limits->stall_timeout, "a frame was not finished", "stall-timeout"},
        [WAIT_WRITE] = {limits->stall_timeout, "no reply was read", "stall-timeout"},
        [WAIT_IDLE] = {limits->idle_timeout, "no request came", "idle-timeout"},
    };
    uint64_t first = NEVER;
    for (enum wait wait = 0; wait < WAITS; wait++) {
        first = MIN(first, clock_after(connection->waiting_since[wait], waits[wait].timeout));
        if (first <= now) {
            error_set(error, ERROR_DEADLINE, "%s in %g s (--%s)", waits[wait].complaint,
                      (double)waits[wait].timeout / SECOND, waits[wait].setting);
            break;
        }
    }
    return first;
}

/* ---- Closing ---- */

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->handles > 0)
        return;
    stream_close(&connection->stream);
    free(connection);
}

/* Memory is released first, so that whoever sees the connection gone also finds its memory free. */
static void end_session(struct connection *connection)
{
    user_check_reset(&connection->user_check);
    frame_reader_clear(&connection->reader);
    account(connection);
    session_close(&connection->session);
}

void connection_close(struct connection *connection)
{
    if (connection->state == CONNECTION_OPEN)
        end_session(connection);
    connection->state = CONNECTION_CLOSING;
    while (connection->write_queue.frames != NULL)
        drop_first(&connection->write_queue);
    session_account(&connection->session);
    connection->group->count--;
    list_remove(&connection->in_all);
    list_remove(&connection->in_pending);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    uv_close((uv_handle_t *)&connection->timer, on_closed);
}

/* Ends the session, sends the client any error, and starts to close. */
static void linger(struct connection *connection, const struct error *error)
{
    if (connection->state != CONNECTION_OPEN)
        return;
    if (error != NULL)
        session_dismiss(&connection->session, error);
    end_session(connection);
    connection->state = CONNECTION_LINGERING;
    connection->linger_end = connection->group->context->core->now() + LINGER;
    mark_pending(connection);
}

/* ---- Local users ---- */

static void refuse_user(struct connection *connection, const struct error *error)
{
    session_log_denial(&connection->session, error);
    linger(connection, error);
}

/* Starts the check if one is due. Returns whether the client's requests may be taken now. */
static bool admit_user(struct connection *connection)
{
    const struct access_policy *policy = &connection->group->context->policy;
    bool has_certificate = connection->is_tcp && policy->requires_certificates;
    if (!policy->checks_users || connection->is_restricted || has_certificate)
        return true;
    struct user_check *check = &connection->user_check;
    struct error error;
    if (check->state == USER_UNCHECKED &&
        !user_check_start(check, &connection->group->user_checker, connection->stream.fd, &error))
        refuse_user(connection, &error);
    return check->state == USER_ADMITTED;
}

static bool awaits_lookup(const struct connection *connection)
{
    return connection->user_check.state == USER_PENDING;
}

void connections_finish_user_checks(struct connections *group)
{
    for (struct user_check *check; (check = user_checker_next(&group->user_checker)) != NULL;) {
        struct connection *connection = CONTAINER_OF(check, struct connection, user_check);
        struct error error;
        if (!user_check_finish(check, &error))
            refuse_user(connection, &error);
        mark_pending(connection);
    }
}

/* ---- Reading ---- */

/* Hands over whole frames for as long as the session takes them. Returns whether it took all. */
static bool take_requests(struct connection *connection, size_t *taken)
{
    struct session *session = &connection->session;
    struct frame_reader *reader = &connection->reader;
    while (connection->state == CONNECTION_OPEN && !connection->is_broken &&
           !session_is_saturated(session)) {
        const uint8_t *message;
        size_t size;
        struct error error;
        /* One read can bring hundreds of requests, each of which names megabytes of a region. */
        if (session->span_bytes >= TURN_BYTES) {
            connection->has_yielded = frame_reader_pending(reader);
            *taken += session->span_bytes;
            return !connection->has_yielded;
        }
        /* The check waits for a first byte, or a proxy's probe would count as refused. */
        if (frame_reader_pending(reader) && !admit_user(connection))
            return false;
        if (reader->limit != session->max_frame && session->role != ROLE_NONE)
            stream_enable_read_ahead(&connection->stream);
        reader->limit = session->max_frame;
        enum frame_state state = frame_reader_next(reader, &message, &size);
        if (state == FRAME_PARTIAL)
            return true;

        *taken += REQUEST_BYTES;
        connection->waiting_since[WAIT_FRAME] = NEVER;
        if (state == FRAME_OVERSIZED)
            error_set(&error, ERROR_LIMIT, "oversized frame: %zu bytes, above the limit of %u (%s)",
                      size, reader->limit,
                      session->role == ROLE_NONE ? "for a greeting" : "--max-frame");
        if (state == FRAME_OVERSIZED || !protobuf_receive(session, message, size, &error))
            linger(connection, &error);
    }
    return false;
}

/* Deals with a read that gave no bytes. */
static void handle_empty_read(struct connection *connection, ssize_t outcome)
{
    static const struct error truncated = {
        ERROR_PROTOCOL, "truncated frame: the connection ended in the middle of it"};
    static const struct error plain = {ERROR_PROTOCOL, "this server speaks only TLS on this port"};
    if (outcome == STREAM_END) {
        connection->read_eof = true;
        linger(connection, frame_reader_pending(&connection->reader) ? &truncated : NULL);
    } else if (outcome == STREAM_NOT_TLS) {
        linger(connection, &plain);
    } else if (outcome == STREAM_BAD_TLS) {
        log_throttled(LEVEL_WARNING, "TLS failed with %s: %s", connection->peer.name,
                      connection->stream.problem);
        counter_add(&connection->group->context->counters->dismissals[ERROR_DENIED], 1);
        linger(connection, NULL);
    } else if (outcome == STREAM_BROKEN) {
        connection->is_broken = true;
    }
}

/* Returns how many bytes it read. */
static size_t read_some(struct connection *connection)
{
    struct error error;
    size_t size;
    uint8_t *space = read_buffer_space(connection, &size, &error);
    if (space == NULL) {
        linger(connection, &error);
        return 0;
    }
    ssize_t got = stream_read(&connection->stream, space, size);
    if (got <= 0) {
        handle_empty_read(connection, got);
        return 0;
    }
    frame_reader_commit(&connection->reader, (size_t)got);
    connection->drain_bytes -= MIN(connection->drain_bytes, (size_t)got);
    connection->waiting_since[WAIT_IDLE] = NEVER;
    return (size_t)got;
}

static void discard_some(struct connection *connection)
{
    uint8_t unwanted[16 << 10];
    size_t taken = 0;
    do {
        ssize_t got = stream_read(&connection->stream, unwanted, sizeof unwanted);
        if (got <= 0)
            handle_empty_read(connection, got);
    } while (!connection->stream.is_drained && (taken += sizeof unwanted) < TURN_BYTES);
}

static void receive(struct connection *connection, bool is_readable)
{
    size_t taken = 0;
    connection->has_yielded = false;
    connection->session.span_bytes = 0;
    while ((connection->is_reading = take_requests(connection, &taken)) && is_readable &&
           taken < TURN_BYTES) {
        taken += read_some(connection);
        is_readable = !connection->stream.is_drained;
    }
    if (connection->state == CONNECTION_OPEN)
        read_buffer_release(connection);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;
    bool is_readable = events & (connection->stream.wants_write ? UV_WRITABLE : UV_READABLE);
    if (events & UV_WRITABLE)
        connection->write_queue.is_blocked = false;
    if (is_readable)
        connection->last_read = NEVER; /* connection_process() sets the time */

    if (status < 0)
        connection->is_broken = true;
    else if (connection->state == CONNECTION_OPEN && is_readable)
        receive(connection, true);
    else if (is_readable)
        discard_some(connection);
    else if (events & UV_DISCONNECT)
        linger(connection, NULL); /* not reading, but its work must end now */
    mark_pending(connection);
}

/* ---- Processing ---- */

static void queue_frame(struct peer *peer, struct frame *frame)
{
    struct connection *connection = CONTAINER_OF(peer, struct connection, peer);
    if (frame == NULL)
        connection->is_broken = true;
    else
        write_queue_add(&connection->write_queue, frame);
    mark_pending(connection);
}

static bool can_write(const struct connection *connection)
{
    const struct write_queue *queue = &connection->write_queue;
    return queue->frames != NULL && !queue->is_blocked && stream_is_open(&connection->stream);
}

static void write_some(struct connection *connection)
{
    ssize_t written = write_queue_write(&connection->write_queue, &connection->stream, TURN_BYTES);
    connection->is_broken |= written == STREAM_BROKEN;
    if (written > 0) {
        connection->waiting_since[WAIT_WRITE] = NEVER;
        connection->waiting_since[WAIT_IDLE] = NEVER;
    }
}

/* Returns when the connection must next be processed, if nothing else happens. */
static uint64_t process_session(struct connection *connection, uint64_t now)
{
    struct session *session = &connection->session;
    session_advance(session, now);
    receive(connection, connection->stream.has_buffered);
    if (connection->state != CONNECTION_OPEN)
        return NEVER;

    bool is_partial = connection->is_reading && frame_reader_pending(&connection->reader);
    bool is_idle = list_empty(&session->open) && connection->write_queue.frames == NULL &&
                   !awaits_lookup(connection);
    /* With TLS, fewer bytes are read than had arrived. */
    session->is_ending |= connection->is_draining && connection->is_reading &&
                          !connection->stream.has_buffered &&
                          (connection->drain_bytes == 0 || stream_unread(&connection->stream) == 0);
    /* A reset would destroy the replies that wait in the socket, too. */
    bool is_flushing = session->is_ending && is_idle && stream_unsent(&connection->stream) > 0;
    if (session->is_ending && is_idle && !is_flushing) {
        linger(connection, &server_stopping);
        /* A client that has long been silent is unlikely to send now. */
        connection->linger_end = MAX(connection->last_read + LINGER, now + MILLISECOND);
        return NEVER;
    }

    struct error error;
    set_wait(connection, WAIT_HELLO, session->role == ROLE_NONE && !awaits_lookup(connection), now);
    set_wait(connection, WAIT_USER, awaits_lookup(connection), now);
    set_wait(connection, WAIT_FRAME, is_partial, now);
    set_wait(connection, WAIT_WRITE, connection->write_queue.is_blocked || is_flushing, now);
    set_wait(connection, WAIT_IDLE, is_idle && !owner_is_set(session->kept), now);
    uint64_t end = first_timeout(connection, now, &error);
    if (end <= now) {
        log_throttled(LEVEL_INFO, "closed %s: %s", connection->peer.name, error.message);
        linger(connection, &error);
    }
    return MIN(end, is_flushing ? now + FLUSH_POLL : session->deadline);
}

/* Sends the end of the stream once the replies are out. Returns false when it is time to close. */
static bool keep_lingering(struct connection *connection, uint64_t now)
{
    bool is_open = stream_is_open(&connection->stream);
    if (connection->write_queue.frames == NULL && is_open && !connection->sent_eof) {
        connection->sent_eof = true;
        connection->is_broken |= !stream_end(&connection->stream);
    }
    connection->is_reading = !connection->read_eof;
    bool is_over = connection->read_eof && (connection->sent_eof || !is_open);
    return !is_over && now < connection->linger_end;
}

static void on_timer(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    connection->timer_deadline = NEVER;
    mark_pending(connection);
}

/* Most deadlines only move on, so a timer that would come early is left to do so. */
static void wake_by(struct connection *connection, uint64_t deadline, uint64_t now)
{
    if (deadline >= connection->timer_deadline)
        return;
    connection->timer_deadline = deadline;
    /* Never 0, which would starve the sockets if the timer came early and was set again. */
    uint64_t wait = (deadline > now ? deadline - now : 0) / MILLISECOND + 1;
    uv_update_time(connection->timer.loop);
    uv_timer_start(&connection->timer, on_timer, wait, 0);
}

static bool watch(struct connection *connection)
{
    int events = connection->write_queue.is_blocked ? UV_WRITABLE : 0;
    if (connection->is_reading)
        events |= connection->stream.wants_write ? UV_WRITABLE : UV_READABLE;
    else if (connection->state == CONNECTION_OPEN && !awaits_lookup(connection))
        events |= UV_DISCONNECT;
    bool is_set = events == connection->events;
    connection->events = events;
    return is_set || uv_poll_start(&connection->poll, events, on_poll) == 0;
}

/* Writing comes first, because it makes room for the rest. */
void connection_process(struct connection *connection, uint64_t now)
{
    connection->last_read = MIN(connection->last_read, now);
    /* A poll reports only a lot of free space, which a slow reader may not make within the timeout.
     * So try a write before giving up. */
    uint64_t stall_timeout = connection->group->context->policy.limits.stall_timeout;
    if (clock_after(connection->waiting_since[WAIT_WRITE], stall_timeout) <= now)
        connection->write_queue.is_blocked = false;
    if (!connection->is_broken && can_write(connection))
        write_some(connection);
    uint64_t deadline = NEVER;
    if (!connection->is_broken && connection->state == CONNECTION_OPEN)
        deadline = process_session(connection, now);

    bool is_open = connection->state == CONNECTION_OPEN;
    if ((!is_open && !keep_lingering(connection, now)) || connection->is_broken ||
        !watch(connection)) {
        connection_close(connection);
        return;
    }
    wake_by(connection, is_open ? deadline : connection->linger_end, now);
    bool can_read = is_open && (connection->has_yielded ||
                                (connection->is_reading && connection->stream.has_buffered));
    if (!can_write(connection) && !can_read)
        list_remove(&connection->in_pending);
}

void connection_apply_policy(struct connection *connection)
{
    static const struct error unproven = {ERROR_DENIED, "this server now needs a certificate"};
    struct session *session = &connection->session;
    struct error error;
    if (connection->state != CONNECTION_OPEN)
        return;
    user_check_reset(&connection->user_check);
    if (connection->is_tcp && session->context->policy.requires_certificates &&
        stream_is_uncertified(&connection->stream))
        linger(connection, &unproven);
    else if (session->role != ROLE_NONE && !session_authorise(session, &error))
        linger(connection, &error);
    else if (session->role != ROLE_NONE)
        admit_user(connection);
    mark_pending(connection);
}

void connection_drain(struct connection *connection)
{
    connection->is_draining = true;
    connection->drain_bytes = stream_unread(&connection->stream);
    mark_pending(connection);
}

void connection_open(struct connections *group, uv_loop_t *loop,
                     const struct accepted_socket *accepted)
{
    struct stream stream;
    stream_init(&stream, accepted->fd, accepted->tls);
    struct connection *connection = malloc(sizeof *connection);
    if (connection != NULL)
        *connection = (struct connection){
            .group = group,
            .is_tcp = accepted->is_tcp,
            .is_restricted = accepted->is_restricted,
            .handles = 2,
            .timer_deadline = NEVER,
            .stream = stream,
            .write_queue.end = &connection->write_queue.frames,
            .peer = {.send = queue_frame,
                     .unsent = &connection->write_queue.memory,
                     .local_id = share_local_id(stream.fd),
                     .send_region = share_send_region},
        };
    if (connection == NULL || uv_poll_init(loop, &connection->poll, stream.fd) < 0) {
        log_throttled(LEVEL_WARNING, "turned %s away: the host is out of memory", accepted->name);
        group->count--;
        stream_close(&stream);
        free(connection);
        return;
    }
    uv_timer_init(loop, &connection->timer);
    connection->poll.data = connection->timer.data = connection;
    memcpy(connection->peer.name, accepted->name, sizeof accepted->name);
    list_append(&group->all, &connection->in_all);
    list_init(&connection->in_pending);
    for (enum wait wait = 0; wait < WAITS; wait++)
        connection->waiting_since[wait] = NEVER;
    session_init(&connection->session, group->context, &connection->peer, &protobuf_front);

    struct error error;
    if (!admit_connection(&connection->session, &error))
        linger(connection, &error);
    mark_pending(connection);
}
