#include "daemon/net/connection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/server/protobuf/front.h"
#include "daemon/server/requests.h"

/* Closing a socket with unread bytes resets it, which can destroy our last words on their way. So
 * we read on, for this long at most, until the client has heard them and closed. */
#define LINGER (2 * SECOND)
/* About the most that a connection reads, and writes, before the others have their turn. */
#define TURN_BYTES ((size_t)512 << 10)
/* What a request counts for in a turn, besides its bytes. */
#define REQUEST_BYTES 256
/* No event tells that a socket has sent all that it holds. */
#define FLUSH_POLL (10 * MILLISECOND)

static void stir(struct connection *connection)
{
    if (connection->state != CONNECTION_CLOSING && list_empty(&connection->in_stirred))
        list_append(&connection->group->stirred, &connection->in_stirred);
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

/* In this order, so that whoever sees the connection gone finds its room free. */
static void end_session(struct connection *connection)
{
    user_check_reset(&connection->user_check);
    intake_clear(&connection->intake, connection->group->context);
    session_close(&connection->session);
}

void connection_close(struct connection *connection)
{
    if (connection->state == CONNECTION_OPEN)
        end_session(connection);
    connection->state = CONNECTION_CLOSING;
    outbox_clear(&connection->outbox);
    session_account(&connection->session);
    connection->group->count--;
    list_remove(&connection->in_all);
    list_remove(&connection->in_stirred);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    uv_close((uv_handle_t *)&connection->timer, on_closed);
}

/* The error, if any, is for the client. */
static void linger(struct connection *connection, const struct error *error)
{
    if (connection->state != CONNECTION_OPEN)
        return;
    if (error != NULL)
        session_dismiss(&connection->session, error);
    end_session(connection);
    connection->state = CONNECTION_LINGERING;
    connection->goodbye = connection->group->context->core->now() + LINGER;
    stir(connection);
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
        stir(connection);
    }
}

/* ---- Reading ---- */

/* Hands over whole frames for as long as the session takes them. Returns whether it took all. */
static bool take_requests(struct connection *connection, size_t *taken)
{
    struct session *session = &connection->session;
    struct frame_reader *reader = &connection->intake.reader;
    while (connection->state == CONNECTION_OPEN && !connection->is_broken &&
           !session_is_saturated(session)) {
        const uint8_t *message;
        size_t size;
        struct error error;
        /* Not before its first byte, or a proxy's check of the port would count as refused. */
        if (frame_reader_pending(reader) && !admit_user(connection))
            return false;
        if (reader->limit != session->max_frame && session->role != ROLE_NONE)
            stream_trust(&connection->stream);
        reader->limit = session->max_frame;
        enum frame_state state = frame_reader_next(reader, &message, &size);
        if (state == FRAME_PARTIAL)
            return true;

        *taken += REQUEST_BYTES;
        patience_end(&connection->patience, WAIT_FRAME);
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
static void handle_silence(struct connection *connection, ssize_t outcome)
{
    static const struct error truncated = {
        ERROR_PROTOCOL, "truncated frame: the connection ended in the middle of it"};
    static const struct error plain = {ERROR_PROTOCOL, "this server speaks only TLS on this port"};
    if (outcome == STREAM_END) {
        connection->heard_end = true;
        linger(connection, frame_reader_pending(&connection->intake.reader) ? &truncated : NULL);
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
    struct connections *group = connection->group;
    struct error error;
    size_t size;
    /* The spare may be large, and a stranger could keep it. */
    struct frame_reader *spare = connection->session.role != ROLE_NONE ? &group->spare : NULL;
    uint8_t *space = intake_space(&connection->intake, group->context, spare, &size, &error);
    if (space == NULL) {
        linger(connection, &error);
        return 0;
    }
    ssize_t got = stream_read(&connection->stream, space, size);
    if (got <= 0) {
        handle_silence(connection, got);
        return 0;
    }
    frame_reader_commit(&connection->intake.reader, (size_t)got);
    connection->owed -= MIN(connection->owed, (size_t)got);
    patience_end(&connection->patience, WAIT_IDLE);
    return (size_t)got;
}

static void discard_some(struct connection *connection)
{
    uint8_t unwanted[16 << 10];
    size_t taken = 0;
    do {
        ssize_t got = stream_read(&connection->stream, unwanted, sizeof unwanted);
        if (got <= 0)
            handle_silence(connection, got);
    } while (!connection->stream.is_drained && (taken += sizeof unwanted) < TURN_BYTES);
}

static void receive(struct connection *connection, bool is_readable)
{
    size_t taken = 0;
    while ((connection->is_reading = take_requests(connection, &taken)) && is_readable &&
           taken < TURN_BYTES) {
        taken += read_some(connection);
        is_readable = !connection->stream.is_drained;
    }
    if (connection->state == CONNECTION_OPEN)
        intake_rest(&connection->intake, connection->group->context, &connection->group->spare);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;
    bool is_readable = events & (connection->stream.needs_room ? UV_WRITABLE : UV_READABLE);
    if (events & UV_WRITABLE)
        connection->outbox.is_stuck = false;
    if (is_readable)
        connection->heard = NEVER; /* for connection_attend() to date */

    if (status < 0)
        connection->is_broken = true;
    else if (connection->state == CONNECTION_OPEN && is_readable)
        receive(connection, true);
    else if (is_readable)
        discard_some(connection);
    else if (events & UV_DISCONNECT)
        linger(connection, NULL); /* we were not reading, but its work must end now */
    stir(connection);
}

/* ---- Attending ---- */

static void queue_frame(struct peer *peer, struct frame *frame)
{
    struct connection *connection = CONTAINER_OF(peer, struct connection, peer);
    if (frame == NULL)
        connection->is_broken = true;
    else
        outbox_add(&connection->outbox, frame);
    stir(connection);
}

static bool can_write(const struct connection *connection)
{
    return outbox_can_write(&connection->outbox) && stream_is_open(&connection->stream);
}

static void write_some(struct connection *connection)
{
    ssize_t written = outbox_write(&connection->outbox, &connection->stream, TURN_BYTES);
    connection->is_broken |= written == STREAM_BROKEN;
    if (written > 0) {
        patience_end(&connection->patience, WAIT_ROOM);
        patience_end(&connection->patience, WAIT_IDLE);
    }
}

/* Returns when it next needs attention, if nothing else happens. */
static uint64_t converse(struct connection *connection, uint64_t now)
{
    struct session *session = &connection->session;
    session_advance(session, now);
    receive(connection, connection->stream.has_spare);
    if (connection->state != CONNECTION_OPEN)
        return NEVER;

    bool is_partial = connection->is_reading && frame_reader_pending(&connection->intake.reader);
    bool is_idle = list_empty(&session->open) && connection->outbox.frames == NULL &&
                   !awaits_lookup(connection);
    /* With TLS, fewer bytes are read than had arrived. */
    session->is_ending |= connection->is_draining && connection->is_reading &&
                          !connection->stream.has_spare &&
                          (connection->owed == 0 || stream_unread(&connection->stream) == 0);
    /* A reset would destroy the replies that wait in the socket, too. */
    bool is_flushing = session->is_ending && is_idle && stream_unsent(&connection->stream) > 0;
    if (session->is_ending && is_idle && !is_flushing) {
        linger(connection, &server_stopping);
        /* One that has long been silent is unlikely to send now. */
        connection->goodbye = MAX(connection->heard + LINGER, now + MILLISECOND);
        return NEVER;
    }

    struct patience *patience = &connection->patience;
    struct error error;
    patience_set(patience, WAIT_HELLO, session->role == ROLE_NONE && !awaits_lookup(connection),
                 now);
    patience_set(patience, WAIT_USER, awaits_lookup(connection), now);
    patience_set(patience, WAIT_FRAME, is_partial, now);
    patience_set(patience, WAIT_ROOM, connection->outbox.is_stuck || is_flushing, now);
    patience_set(patience, WAIT_IDLE, is_idle && !owner_is_set(session->kept), now);
    uint64_t end = patience_deadline(patience, &session->context->policy.limits, now, &error);
    if (end <= now) {
        log_throttled(LEVEL_INFO, "closed %s: %s", connection->peer.name, error.message);
        linger(connection, &error);
    }
    return MIN(end, is_flushing ? now + FLUSH_POLL : session->deadline);
}

/* Returns whether there is any reason to stay. */
static bool take_leave(struct connection *connection, uint64_t now)
{
    bool is_open = stream_is_open(&connection->stream);
    if (connection->outbox.frames == NULL && is_open && !connection->said_end) {
        connection->said_end = true;
        connection->is_broken |= !stream_end(&connection->stream);
    }
    connection->is_reading = !connection->heard_end;
    bool is_over = connection->heard_end && (connection->said_end || !is_open);
    return !is_over && now < connection->goodbye;
}

static void on_timer(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    connection->timed = NEVER;
    stir(connection);
}

/* Most deadlines only move on, so a timer that would come early is left to do so. */
static void wake_by(struct connection *connection, uint64_t deadline, uint64_t now)
{
    if (deadline >= connection->timed)
        return;
    connection->timed = deadline;
    /* Never 0, which would starve the sockets if the timer came early and was set again. */
    uint64_t wait = (deadline > now ? deadline - now : 0) / MILLISECOND + 1;
    uv_update_time(connection->timer.loop);
    uv_timer_start(&connection->timer, on_timer, wait, 0);
}

static bool watch(struct connection *connection)
{
    int events = connection->outbox.is_stuck ? UV_WRITABLE : 0;
    if (connection->is_reading)
        events |= connection->stream.needs_room ? UV_WRITABLE : UV_READABLE;
    else if (connection->state == CONNECTION_OPEN && !awaits_lookup(connection))
        events |= UV_DISCONNECT;
    bool is_set = events == connection->events;
    connection->events = events;
    return is_set || uv_poll_start(&connection->poll, events, on_poll) == 0;
}

/* Writing comes first, because it makes room for the rest. */
void connection_attend(struct connection *connection, uint64_t now)
{
    connection->heard = MIN(connection->heard, now);
    /* A poll tells only of much room, which a slow reader may take longer than this to make. */
    uint64_t stall_timeout = connection->group->context->policy.limits.stall_timeout;
    if (clock_after(connection->patience.since[WAIT_ROOM], stall_timeout) <= now)
        connection->outbox.is_stuck = false;
    if (!connection->is_broken && can_write(connection))
        write_some(connection);
    uint64_t deadline = NEVER;
    if (!connection->is_broken && connection->state == CONNECTION_OPEN)
        deadline = converse(connection, now);

    bool is_open = connection->state == CONNECTION_OPEN;
    if ((!is_open && !take_leave(connection, now)) || connection->is_broken || !watch(connection)) {
        connection_close(connection);
        return;
    }
    wake_by(connection, is_open ? deadline : connection->goodbye, now);
    bool can_read = is_open && connection->is_reading && connection->stream.has_spare;
    if (!can_write(connection) && !can_read)
        list_remove(&connection->in_stirred);
}

void connection_review(struct connection *connection)
{
    static const struct error unproven = {ERROR_DENIED, "this server now needs a certificate"};
    struct session *session = &connection->session;
    struct error error;
    if (connection->state != CONNECTION_OPEN)
        return;
    user_check_reset(&connection->user_check);
    if (session->context->policy.requires_certificates &&
        stream_is_uncertified(&connection->stream))
        linger(connection, &unproven);
    else if (session->role != ROLE_NONE && !session_authorise(session, &error))
        linger(connection, &error);
    else if (session->role != ROLE_NONE)
        admit_user(connection);
    stir(connection);
}

void connection_drain(struct connection *connection)
{
    connection->is_draining = true;
    connection->owed = stream_unread(&connection->stream);
    stir(connection);
}

void connection_open(struct connections *group, uv_loop_t *loop, const struct arrival *arrival)
{
    struct stream stream;
    stream_init(&stream, arrival->fd, arrival->tls);
    struct connection *connection = malloc(sizeof *connection);
    if (connection != NULL)
        *connection = (struct connection){
            .group = group,
            .is_tcp = arrival->is_tcp,
            .is_restricted = arrival->is_restricted,
            .handles = 2,
            .timed = NEVER,
            .stream = stream,
            .peer = {.send = queue_frame, .unsent = &connection->outbox.memory},
        };
    if (connection == NULL || uv_poll_init(loop, &connection->poll, stream.fd) < 0) {
        log_throttled(LEVEL_WARNING, "turned %s away: the host is out of memory", arrival->name);
        group->count--;
        stream_close(&stream);
        free(connection);
        return;
    }
    uv_timer_init(loop, &connection->timer);
    connection->poll.data = connection->timer.data = connection;
    memcpy(connection->peer.name, arrival->name, sizeof arrival->name);
    list_append(&group->all, &connection->in_all);
    list_init(&connection->in_stirred);
    outbox_init(&connection->outbox);
    patience_init(&connection->patience);
    session_init(&connection->session, group->context, &connection->peer);

    struct error error;
    if (!admit_connection(&connection->session, &error))
        linger(connection, &error);
    stir(connection);
}
