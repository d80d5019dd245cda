/* Follows one connection, knowing only the protocol and the fake engine's answers, and aborts at a
 * reply that breaks with either. */
#ifndef TESTS_FUZZ_REQUESTS_CHECKER_H
#define TESTS_FUZZ_REQUESTS_CHECKER_H

#include "daemon/core/region.h"
#include "daemon/core/spec.h"
#include "daemon/server/access.h"
#include "proto/frame.h"
#include "proto/knnd.pb-c.h"

#define QUERY_TOKEN "guest"
#define ADMIN_TOKEN "boss"

/* A request, and what has come of it. */
struct exchange {
    struct exchange *earlier;
    Knnd__Request *request;
    bool is_open;
    bool had_region;              /* when it was sent */
    bool is_forbidden;            /* by the connection's role when it was sent */
    struct exchange *upload;      /* of a commit */
    bool is_uploading;            /* an upload that has begun, and not ended */
    uint64_t rows;                /* that it has taken, or that a query has had answered */
    uint64_t generation;          /* that has answered */
    uint32_t points;              /* of a query's index, if it skipped no row; else 0 */
    uint32_t least_id;            /* of the next neighbour in this row */
    uint32_t found;               /* in this row so far */
    char last_name[MAX_NAME + 1]; /* of a list */
};

/* Zero it, then set `anonymous`. */
struct checker {
    const enum role *anonymous; /* the server's setting */
    struct exchange *latest;
    unsigned open;     /* requests that await their last reply */
    const char *token; /* of the latest greeting that was accepted, or NULL */

    struct region *region; /* a reference to the session's, once it has one */
    size_t used;           /* no span so far ends later */
    bool has_overlap; /* a query's span did not come after all others, so answers may be spoilt */
};

/* Call it before the server gets the message. Returns false if that must end the connection. */
bool checker_request(struct checker *checker, const uint8_t *message, size_t size);

void checker_reply(struct checker *checker, const struct frame *frame);

/* The nth latest upload in progress, or else the earliest; or NULL. */
const struct exchange *checker_upload(const struct checker *checker, unsigned nth);

void checker_clear(struct checker *checker);

#endif
