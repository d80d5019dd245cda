/* An index on its way to the server. */
#ifndef CLIENT_LIB_UPLOAD_H
#define CLIENT_LIB_UPLOAD_H

#include "client/lib/client.h"

struct knnd_upload {
    knnd_client *client;
    Knnd__UploadBegin begin;     /* owns its strings and arrays */
    char *coordinate_unit;       /* that of `begin`, unless it is the static default */
    struct temporary *temporary; /* for the client to remember, once it may be published */
    struct owner_id owner;       /* of the index, or of a temporary one that it replaces */
    uint64_t id;                 /* while the server has it, or else 0 */
    uint64_t serial;             /* of the socket on which it did */
    struct list steps;           /* its pending calls, oldest first */
    bool started;                /* it has had a call, so its options are fixed */
    bool meddled;                /* one was set all the same */
    bool spoilt;                 /* it can never be published */
    bool committed;              /* a commit has been started */
    bool freed;                  /* by its owner, but its steps may still need it */
};

/* Has the server abandon it. Its pending calls fail in their turn. */
void upload_spoil(knnd_upload *upload);

/* Frees it, if neither its owner nor a step needs it any more. */
void upload_collect(knnd_upload *upload);

#endif
