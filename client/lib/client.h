/* The core of libknnd. A client has one connection and runs any number of calls on it; a call is
 * one operation of the public API, and is made of requests. Each kind of call (search, upload,
 * histogram and the simple ones) is a struct call_kind. All of it runs on the caller's thread. */
#ifndef CLIENT_LIB_CLIENT_H
#define CLIENT_LIB_CLIENT_H

#include "base/clock.h"
#include "base/list.h"
#include "client/common/dtype.h"
#include "client/lib/connection.h"
#include "proto/arena.h"

/* Room for an index's name. A name that is cut to fit is still too long to be valid. */
#define NAME_SIZE 256

/* The backoff of a whole client. Times are in nanoseconds. */
struct retry {
    uint64_t time;      /* how long new calls keep trying */
    uint64_t backoff;   /* 0 after any progress */
    uint64_t pause_end; /* NEVER unless the client is pausing */
    uint64_t credit;    /* queries that may be sent before another pause, or 0 for any number */
    uint64_t random;
    struct failure cause; /* of the latest pause */
};

struct owner_key {
    uint8_t bytes[16];
    bool is_set;
};

/* The owner of a client's temporary indexes. */
struct owner {
    struct owner_key id;     /* for new temporary indexes */
    knnd_client *keep_alive; /* a second client, whose connection keeps `id` alive; or NULL */
    struct list in_process;
    struct list names; /* of struct temporary_name */
};

struct temporary_name {
    struct list link;
    struct owner_key owner; /* which may be an earlier one, or that of a parent process */
    char name[];
};

struct knnd_client {
    struct client_conn connection;
    struct retry retry;
    struct owner owner;
    struct arena arena;              /* holds the latest reply */
    struct list_buffer *list_buffer; /* NULL until a receiver is first given lists */
    uint64_t timeout;                /* in nanoseconds, or 0 */
    uint64_t deadline;               /* no pending call's is earlier */
    uint64_t calls;                  /* how many have been started */
    bool saw_streamed; /* the last search was of a streamed index, so the next likely is too */

    struct list requests;      /* sent and not yet answered, oldest first */
    struct list pending;       /* calls that are not done */
    struct list sending;       /* pending calls with requests left to make, oldest first */
    struct list callbacks_due; /* calls that are done, and whose callbacks have yet to run */
    struct list done;          /* every other call that is not yet freed */

    struct failure error; /* for knnd_error() */
};

struct request {
    struct list in_client, in_call;
    knnd_call *call;
    uint64_t id;
    Knnd__Request__BodyCase body;
    size_t next_row, end_row; /* a search's rows that are still to be answered */
    struct wire_span room;    /* for its results; empty unless it has one */
};

struct call_kind {
    size_t size; /* of the struct whose first member is the call */
    /* Whether the call can make a request now. NULL means always. */
    bool (*is_ready)(const knnd_call *call);
    /* Makes the next request on an open connection, and calls call_sent_all() after the last. It
     * runs again if a request is requeued. */
    void (*produce)(knnd_call *call);
    /* Takes a reply other than an error. Returns false if the reply does not fit the request. */
    bool (*consume)(knnd_call *call, struct request *request, const Knnd__Reply *reply);
    /* Returns NULL if the call can be retried after this failure, or else words to add to its
     * error. NULL means that it always can. */
    const char *(*retry_blocker)(const knnd_call *call, knnd_status why);
    /* Runs once, when the call is done. May be NULL. */
    void (*finish)(knnd_call *call);
};

struct knnd_call {
    const struct call_kind *kind;
    knnd_client *client; /* NULL once the client is freed */
    uint64_t serial;     /* orders the client's calls by age */
    struct list in_client, in_sending;
    struct list requests;
    unsigned request_count;
    struct list to_resend;  /* requeued requests */
    struct owner_key owner; /* named in each request */
    uint64_t deadline;
    uint64_t retry_time;
    uint64_t retry_deadline; /* NEVER, unless an attempt has failed since the last progress */

    knnd_status status;
    bool may_retry;
    bool may_have_applied; /* the call failed, but its drop or commit may have taken effect */
    char error[MESSAGE_SIZE];
    uint64_t generation;
    knnd_report *report;

    knnd_callback *callback;
    void *context;
    unsigned waiters; /* a callback may free the call under them, so the last one releases it */
    bool freed;
};

static inline bool request_is_search(const struct request *request)
{
    return request->body == KNND__REQUEST__BODY_QUERY || request->body == KNND__REQUEST__BODY_MATCH;
}

static inline knnd_call *call_at(struct list *link)
{
    return CONTAINER_OF(link, knnd_call, in_client);
}

static inline struct client_region *region_of(const knnd_call *call)
{
    return &call->client->connection.region;
}

/* ---- client.c ---- */

/* Opens the connection if calls need it, lets them make their requests, and writes what the socket
 * takes. */
void client_send(knnd_client *client);

/* Tells the server to drop a request or an upload. */
void client_cancel(knnd_client *client, uint64_t id);

/* Notices if the server has closed an idle connection. Call it before sending what cannot be sent
 * twice. */
void client_probe(knnd_client *client);

/* Blocks until the connection is open, or sets the client's error. */
knnd_status client_connect(knnd_client *client);

/* Sets the client's error to KNND_NO_MEMORY, and returns that. */
knnd_status client_no_memory(knnd_client *client);

/* ---- call.c ---- */

/* Starts a call, with the rest of its struct zeroed. If the client has no server, the call has
 * already failed. */
knnd_call *call_new(knnd_client *client, const struct call_kind *kind);

/* Queues a request, whose `body` is a message of the type that `which` names. Otherwise it fails
 * the call and returns NULL. */
struct request *call_request(knnd_call *call, Knnd__Request__BodyCase which, void *body);

void call_sent_all(knnd_call *call);

/* Moves a request that will get no more replies to `to_resend`, for the call's `produce`. */
void call_requeue(struct request *request);

/* Returns "drop" or "commit" if the call has such a request unanswered, or else NULL. */
const char *call_unconfirmed_change(const knnd_call *call);

/* Gives a reply to the request's call, which succeeds with the last reply to its last request. */
void call_receive(struct request *request, const Knnd__Reply *reply);

void call_succeed(knnd_call *call);

/* Failing a call that is done has no effect. */
__attribute__((format(printf, 3, 4))) void call_fail(knnd_call *call, knnd_status status,
                                                     const char *format, ...);
void call_fail_no_memory(knnd_call *call);
void call_fail_bad_reply(knnd_call *call);

/* The body of a blocking function: waits for the call, passes on its report or error, and frees it.
 */
knnd_status call_complete(knnd_client *client, knnd_call *call, knnd_report **report);

/* ---- retry.c ---- */

/* After BUSY or a lost connection: either fails the call, or has it try again after a pause. */
void retry_refused(struct request *request, const char *message);
void retry_disconnected(knnd_call *call, const struct failure *why);

/* Restarts the retry time of a pending call that has received something new. */
void retry_progress(knnd_call *call);

/* Sending a query spends credit, and its last reply refunds it. */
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

/* ---- owner.c ---- */

void owner_init(struct owner *owner);

/* Gives up every temporary index. The owner can be used again. */
void owner_clear(struct owner *owner);

/* Blocks until the client's server has the client's owner, or sets the client's error. */
knnd_status owner_open(knnd_client *client);

/* Returns the owner of the temporary index of this name, or an id that is not set. */
struct owner_key owner_of(const struct owner *owner, const char *name);

/* Returns a name to free() or to give to owner_remember(), or NULL. */
struct temporary_name *temporary_name_new(const char *name);

/* Takes ownership of `temporary`, which replaces any of the same name. */
void owner_remember(struct owner *owner, struct temporary_name *temporary);
void owner_forget(struct owner *owner, const char *name);

/* ---- manage.c and report.c ---- */

/* Has the server create the client's owner, and keep it for as long as this connection lasts. */
knnd_call *start_keep_alive(knnd_client *client);

/* The `consume` of calls whose replies go into a report, or are only a Done. */
bool report_consume(knnd_call *call, struct request *request, const Knnd__Reply *reply);

/* ---- rows.c ---- */

/* Fails the call and returns false unless the server could take this array of points. */
bool array_check(knnd_call *call, knnd_dtype dtype, const void *points, size_t rows,
                 uint32_t dimensions);

/* How many rows fit both in `bytes` and, beside `fixed` other bytes, in one frame; at least 1. */
size_t array_rows_per_request(const knnd_call *call, size_t row_size, size_t bytes, size_t fixed);

/* A `bytes` field that borrows `count` of an array's items, from `first`. */
static inline ProtobufCBinaryData bytes_of(const void *array, size_t item_size, size_t first,
                                           size_t count)
{
    size_t size = count * item_size;
    return (ProtobufCBinaryData){size, size > 0 ? (uint8_t *)array + first * item_size : NULL};
}

/* A ragged array: rows of any lengths, end to end. Its elements are items, keywords or text. */
struct ragged_rows {
    const void *elements;
    size_t element_size;
    const uint64_t *offsets; /* where each row starts, and then the end */
};

/* The most bytes in one request, and what it spends besides the elements and their lengths. */
struct ragged_budget {
    size_t bytes, per_row, per_element;
};

/* Fails the call and returns false unless the rows could be sent. */
bool ragged_check(knnd_call *call, const struct ragged_rows *ragged, size_t rows);

/* How many of `rows` rows from `first` fit in one request; at least 1, if there are any. */
size_t ragged_rows_per_request(const knnd_call *call, const struct ragged_rows *ragged,
                               size_t first, size_t rows, struct ragged_budget budget);

/* A `bytes` field that borrows the rows' elements. */
ProtobufCBinaryData ragged_bytes(const struct ragged_rows *ragged, size_t first, size_t rows);

/* Makes a field of the rows' lengths, whose data the caller frees; or fails the call. */
bool ragged_lengths(knnd_call *call, const struct ragged_rows *ragged, size_t first, size_t rows,
                    ProtobufCBinaryData *lengths);

#endif
