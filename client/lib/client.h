/* The library's insides: a client runs calls, and a call is made of requests. */
#ifndef CLIENT_LIB_CLIENT_H
#define CLIENT_LIB_CLIENT_H

#include "client/include/knnd.h"
#include "client/lib/channel.h"
#include "client/reals.h"
#include "proto/arena.h"
#include "proto/knnd.pb-c.h"
#include "proto/util/list.h"

#define MESSAGE_SIZE 512

struct knnd_client {
    struct channel channel;
    struct arena arena; /* of the latest reply */
    struct tray *tray;  /* where lists are laid out for receivers, once there have been any */
    uint64_t timeout;   /* in nanoseconds, or 0 */
    uint64_t last_id;
    uint64_t deadline; /* no pending call's is earlier */

    struct list requests; /* sent and not yet answered, oldest first */
    struct list pending;  /* calls that are not done */
    struct list sending;  /* of those, the ones with requests left to make */
    struct list finished; /* calls whose callbacks are due */
    struct list settled;  /* every other call not yet freed */

    struct {
        char version[64], device[256];
        bool gpu;
        uint32_t max_frame, max_k;
    } server;

    char error[MESSAGE_SIZE];
    char why_closed[MESSAGE_SIZE];
};

struct request {
    struct list in_client, in_call;
    knnd_call *call;
    uint64_t id;
    Knnd__Request__BodyCase body;
    size_t next_row, end_row; /* of a search: those still to be answered */
};

struct call_kind {
    size_t size;     /* of the struct that starts with the call */
    unsigned window; /* the most requests that it has unanswered */
    /* Makes the next request, and calls call_sent_all() after the last. May be NULL. */
    void (*produce)(knnd_call *call);
    /* Takes a reply other than an error. Returns false if it makes no sense. */
    bool (*consume)(knnd_call *call, struct request *request, const Knnd__Reply *reply);
};

struct knnd_call {
    const struct call_kind *kind;
    knnd_client *client; /* NULL once that is freed */
    struct list in_client, in_sending;
    struct list requests;
    unsigned request_count;
    uint64_t deadline;
    uint64_t upload; /* to abandon if the call fails, or 0 */

    knnd_status status;
    bool may_retry;
    char error[MESSAGE_SIZE];
    uint64_t generation;
    knnd_report *report;

    knnd_callback *callback;
    void *context;
    unsigned waiters; /* a callback may free the call under them, so the last one releases it */
    bool freed;
};

static inline knnd_status status_of(const Knnd__Error *error)
{
    return (int)error->code > 0 ? (knnd_status)error->code : KNND_PROTOCOL;
}

/* ---- client.c ---- */

/* Lets calls make their requests, and writes what the socket takes. */
void client_send(knnd_client *client);

/* Tells the server to drop a request or an upload. */
void client_cancel(knnd_client *client, uint64_t id);

/* ---- call.c ---- */

/* The rest of its struct is zero. Without a connection, it has already failed. */
knnd_call *call_new(knnd_client *client, const struct call_kind *kind);

/* Queues a request, whose `body` is a message of the kind that `which` names. Returns NULL, and
 * does nothing, if the call has failed or now does. */
struct request *call_request(knnd_call *call, Knnd__Request__BodyCase which, void *body);

void call_sent_all(knnd_call *call);

/* Passes on a reply. The call succeeds with the last reply to its last request. */
void call_receive(struct request *request, const Knnd__Reply *reply);

/* Does nothing to a call that is done. */
__attribute__((format(printf, 3, 4))) void call_fail(knnd_call *call, knnd_status status,
                                                     const char *format, ...);

/* Makes a started call a blocking function: waits, hands over its report or error, and frees it. */
knnd_status call_complete(knnd_client *client, knnd_call *call, knnd_report **report);

/* ---- report.c ---- */

/* A call's `consume` for replies that go into its report, or say only that it is done. */
bool report_consume(knnd_call *call, struct request *request, const Knnd__Reply *reply);

/* ---- Arrays ---- */

/* Fails the call unless it describes an array that the server could take. */
bool call_check_array(knnd_call *call, knnd_type type, const void *points, size_t rows,
                      uint32_t dimensions);

/* How many rows fill that many bytes, or what the server takes beside `fixed` others; at least 1.
 */
size_t call_rows_per_request(const knnd_call *call, size_t row_size, size_t bytes, size_t fixed);

/* A `bytes` field that borrows `count` of an array's items, from `first`. */
static inline ProtobufCBinaryData bytes_of(const void *array, size_t item_size, size_t first,
                                           size_t count)
{
    size_t size = count * item_size;
    return (ProtobufCBinaryData){size, size > 0 ? (uint8_t *)array + first * item_size : NULL};
}

#endif
