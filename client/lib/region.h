/* The memory that one connection shares with a server on the same host: getting it, and lending
 * blocks of it to requests. After any failure to get it, the connection keeps to its socket. */
#ifndef CLIENT_LIB_REGION_H
#define CLIENT_LIB_REGION_H

#include <string.h>
#include <sys/types.h>

#include "proto/address.h"
#include "proto/knnd.pb-c.h"

/* A request with fewer bytes of arrays is quicker by the socket. */
#define MIN_SHARED_BYTES ((size_t)32 << 10)
#define BLOCK_ALIGNMENT ((size_t)64)

/* Zeroed is absent. */
struct client_region {
    enum {
        REGION_ABSENT,
        REGION_OFFERED, /* the server would give one */
        REGION_ASKED,
        REGION_MAPPED,
    } state;
    size_t size;
    uint64_t moved; /* the bytes that have crossed the socket */

    /* REGION_ASKED */
    uint64_t share_id;
    int mailbox; /* the datagram socket */

    /* REGION_MAPPED */
    uint8_t *bytes;
    pid_t process;        /* a forked child does not have the mapping */
    struct block *blocks; /* those that are lent, by offset */
    size_t block_count;
    uint8_t *counts; /* see region_resolve() */
    size_t counts_capacity;
};

/* Takes a Welcome's `max_region`. */
void region_offer(struct client_region *region, uint64_t max_size);

/* Makes it absent. */
void region_close(struct client_region *region);

/* ---- Getting it ---- */

/* Whether it is time to ask, for a call that has so many bytes to move. */
bool region_is_due(const struct client_region *region, uint64_t bytes);

/* Opens the mailbox, and fills in the Share, whose `name` must have room. Returns false, with the
 * region absent, unless the socket's peer is on this host. */
bool region_ask(struct client_region *region, int socket, Knnd__Share *share);

/* Takes the reply to the Share. */
void region_accept(struct client_region *region, const Knnd__Reply *reply);

/* ---- Lending it ---- */

/* Its size, or 0 if it cannot be used. */
size_t region_size(const struct client_region *region);

/* Whether this is a forked child, and requests under way use its parent's region. */
bool region_is_lost(const struct client_region *region);

/* Finds the lowest free block of that size, so that few pages are ever touched. */
bool region_find(const struct client_region *region, size_t size, size_t *offset);

/* Lends a block that was just found, until region_reclaim() of that request. The server may use it
 * up to the last reply, even after a Cancel. */
void region_lend(struct client_region *region, uint64_t request_id, size_t offset, size_t size);
void region_reclaim(struct client_region *region, uint64_t request_id);

/* Copies an array, whose `data` is NULL if it is empty, into a block. */
static inline void region_write(struct client_region *region, size_t offset,
                                ProtobufCBinaryData array)
{
    if (array.data != NULL)
        memcpy(region->bytes + offset, array.data, array.len);
}

/* Points the arrays of a reply that has `shared` at their spans, which must lie in `room`. The
 * counts are copied, or the server could change them after they are checked. Returns 0, EPROTO or
 * ENOMEM. */
int region_resolve(struct client_region *region, struct wire_span room, Knnd__Neighbours *message);

static inline Knnd__Span span_of(size_t offset, size_t size)
{
    Knnd__Span span = KNND__SPAN__INIT;
    span.offset = offset;
    span.size = size;
    return span;
}

#endif
