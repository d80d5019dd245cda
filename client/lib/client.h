/* The library's insides: a client runs calls, and a call is made of requests. */
#ifndef CLIENT_LIB_CLIENT_H
#define CLIENT_LIB_CLIENT_H

#include "base/clock.h"
#include "base/list.h"
#include "client/common/dtype.h"
#include "client/lib/connection.h"
#include "proto/arena.h"

/* So long that a name cut to fit is still too long to be valid. */
#define NAME_SIZE 256

struct owner_id {
    uint8_t bytes[16];
    bool is_set;
};

struct owner {
    struct owner_id id;      /* for new temporary indexes */
    knnd_client *keep_alive; /* whose connection keeps that alive, or NULL */
    struct list in_process;
    struct list names; /* of temporaries */
};

struct temporary_name {
    struct list link;
    struct owner_id owner; /* which may be an earlier one, or that of a parent process */
    char name[];
};

void owner_init(struct owner *owner);

/* Lets go of every temporary index. The owner can be used again. */
void owner_clear(struct owner *owner);

/* Makes sure that the client's server has its owner. It blocks, and sets the client's error. */
knnd_status owner_open(knnd_client *client);

/* It is not set unless the name is that of a temporary index. */
struct owner_id owner_of(const struct owner *owner, const char *name);

/* Returns one to free() or to remember, or NULL. */
struct temporary_name *temporary_name_new(const char *name);

/* Takes it, in place of any of its name. */
void owner_remember(struct owner *owner, struct temporary_name *temporary);
void owner_forget(struct owner *owner, const char *name);

struct retry {
    uint64_t time;      /* for new calls, in nanoseconds */
    uint64_t backoff;   /* 0 after any progress */
    uint64_t pause_end; /* when the pause ends, or NEVER without one */
    uint64_t credit;    /* queries that may be sent before another pause, or 0 for any number */
    uint64_t random;
    struct failure cause; /* of the latest pause */
};

struct knnd_client {
    struct connection connection;
    struct retry retry;
    struct owner owner;
    struct arena arena; /* of the latest reply */
    struct list_buffer
        *list_buffer;  /* where lists are laid out for receivers, once there have been any */
    uint64_t timeout;  /* in nanoseconds, or 0 */
    uint64_t deadline; /* no pending call's is earlier */
    uint64_t calls;    /* ever made */
    bool saw_streamed; /* the index that last answered a search; the next is likely the same */

    struct list requests;      /* sent and not yet answered, oldest first */
    struct list pending;       /* calls that are not done */
    struct list sending;       /* of those, the ones with requests left to make, oldest first */
    struct list callbacks_due; /* calls whose callbacks are due */
    struct list done;          /* every other call not yet freed */

    struct failure error; /* for knnd_error() */
};

struct request {
    struct list in_client, in_call;
    knnd_call *call;
    uint64_t id;
    Knnd__Request__BodyCase body;
    size_t next_row, end_row; /* of a search: those still to be answered */
};

static inline bool request_is_search(const struct request *request)
{
    return request->body == KNND__REQUEST__BODY_QUERY || request->body == KNND__REQUEST__BODY_MATCH;
}

struct call_kind {
    size_t size; /* of the struct that starts with the call */
    /* Whether it can make a request now. NULL means always. */
    bool (*is_ready)(const knnd_call *call);
    /* Makes the next request, and calls call_sent_all() after the last. If requests are taken back,
     * it is called again. The connection is open. */
    void (*produce)(knnd_call *call);
    /* Takes a reply other than an error. Returns false if it makes no sense. */
    bool (*consume)(knnd_call *call, struct request *request, const Knnd__Reply *reply);
    /* Returns NULL if it can go on after that failure, or else words to add to the error. NULL
     * means that it always can. */
    const char *(*retry_blocker)(const knnd_call *call, knnd_status why);
    /* Runs once, when the call is done. May be NULL. */
    void (*finish)(knnd_call *call);
};

struct knnd_call {
    const struct call_kind *kind;
    knnd_client *client; /* NULL once that is freed */
    uint64_t serial;     /* among its calls */
    struct list in_client, in_sending;
    struct list requests;
    unsigned request_count;
    struct list to_resend; /* requests that are to be made again */
    struct owner_id owner; /* that its requests name */
    uint64_t deadline;
    uint64_t retry_time;
    uint64_t retry_deadline; /* NEVER, unless it has met trouble since it last made progress */

    knnd_status status;
    bool may_retry;
    bool may_have_applied; /* it failed, but its drop or commit may have taken effect */
    char error[MESSAGE_SIZE];
    uint64_t generation;
    knnd_report *report;

    knnd_callback *callback;
    void *context;
    unsigned waiters; /* a callback may free the call under them, so the last one releases it */
    bool freed;
};

static inline knnd_call *call_at(struct list *link)
{
    return CONTAINER_OF(link, knnd_call, in_client);
}

/* ---- client.c ---- */

/* Opens the connection if calls need it, lets them make their requests, and writes what the socket
 * takes. */
void client_send(knnd_client *client);

/* Tells the server to drop a request or an upload. */
void client_cancel(knnd_client *client, uint64_t id);

/* Finds out whether the server has closed an idle connection, before something is sent on it that
 * could not be sent again. */
void client_probe(knnd_client *client);

knnd_status client_reconnect(knnd_client *client);
knnd_status client_no_memory(knnd_client *client);

/* ---- call.c ---- */

/* The rest of its struct is zero. Without a server, it has already failed. */
knnd_call *call_new(knnd_client *client, const struct call_kind *kind);

/* Queues a request, whose `body` is a message of the kind that `which` names. Returns NULL if
 * that fails the call. */
struct request *call_request(knnd_call *call, Knnd__Request__BodyCase which, void *body);

void call_sent_all(knnd_call *call);

/* Of a request that will get no more replies: keeps it for the call's `produce`. */
void call_requeue(struct request *request);

/* "drop" or "commit" if it has one unanswered, which may have taken effect; or NULL. */
const char *call_unconfirmed_change(const knnd_call *call);

/* Passes on a reply. The call succeeds with the last reply to its last request. */
void call_receive(struct request *request, const Knnd__Reply *reply);

void call_succeed(knnd_call *call);
void call_fail_no_memory(knnd_call *call);

/* Does nothing to a call that is done. */
__attribute__((format(printf, 3, 4))) void call_fail(knnd_call *call, knnd_status status,
                                                     const char *format, ...);

/* Makes a started call a blocking function: waits, hands over its report or error, and frees it. */
knnd_status call_complete(knnd_client *client, knnd_call *call, knnd_report **report);

/* ---- retry.c ---- */

/* Each of these fails the call, or has it try again after a pause. */
void retry_refused(struct request *request, const char *message); /* with BUSY */
void retry_disconnected(knnd_call *call, const struct failure *why);

/* The pending call has got something that it did not have before. */
void retry_progress(knnd_call *call);

/* A query has been sent, or answered in full. */
void retry_spend(struct retry *retry);
void retry_refund(struct retry *retry);

static inline bool retry_is_pausing(const struct retry *retry)
{
    return retry->pause_end != NEVER;
}

static inline bool call_is_retrying(const knnd_call *call)
{
    return call->retry_deadline != NEVER;
}

/* ---- manage.c ---- */

/* Has the server create the client's owner, and keep it as long as this connection. */
knnd_call *start_keep_alive(knnd_client *client);

/* ---- report.c ---- */

/* A call's `consume` for replies that go into its report, or say only that it is done. */
bool report_consume(knnd_call *call, struct request *request, const Knnd__Reply *reply);

/* ---- Arrays ---- */

/* Fails the call unless it describes an array that the server could take. */
bool array_check(knnd_call *call, knnd_dtype dtype, const void *points, size_t rows,
                 uint32_t dimensions);

/* How many rows fill that many bytes, or what the server takes beside `fixed` others; at least 1.
 */
size_t array_rows_per_request(const knnd_call *call, size_t row_size, size_t bytes, size_t fixed);

/* A `bytes` field that borrows `count` of an array's items, from `first`. */
static inline ProtobufCBinaryData bytes_of(const void *array, size_t item_size, size_t first,
                                           size_t count)
{
    size_t size = count * item_size;
    return (ProtobufCBinaryData){size, size > 0 ? (uint8_t *)array + first * item_size : NULL};
}

struct ragged {
    const void *elements;
    size_t element_size;
    const uint64_t *offsets; /* [row], and then the end */
};

/* Fails the call unless so many rows could be sent. */
bool ragged_check(knnd_call *call, const struct ragged *ragged, size_t rows);

/* What one request may take, in bytes, and what it spends besides the units themselves. */
struct ragged_budget {
    size_t bytes, per_row, per_element;
};

/* How many of that many rows from `first` fit; at least 1, if there are any. */
size_t ragged_rows_per_request(const knnd_call *call, const struct ragged *ragged, size_t first,
                               size_t rows, struct ragged_budget budget);

/* A `bytes` field that borrows those rows. */
static inline ProtobufCBinaryData ragged_bytes(const struct ragged *ragged, size_t first,
                                               size_t rows)
{
    return rows == 0 ? (ProtobufCBinaryData){0}
                     : bytes_of(ragged->elements, ragged->element_size, ragged->offsets[first],
                                ragged->offsets[first + rows] - ragged->offsets[first]);
}

/* Sets a field of their lengths, whose data is to free; or fails the call. */
bool ragged_lengths(knnd_call *call, const struct ragged *ragged, size_t first, size_t rows,
                    ProtobufCBinaryData *lengths);

#endif
