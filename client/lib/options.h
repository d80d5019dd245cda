/* How to connect, as the caller described it. Clients on any thread may hold the same options,
 * which then no longer change. */
#ifndef CLIENT_LIB_OPTIONS_H
#define CLIENT_LIB_OPTIONS_H

#include <stdatomic.h>

#include "client/lib/tls.h"
#include "proto/wire.h"

struct knnd_options {
    atomic_uint references;
    atomic_bool was_set_late; /* a setter came while a client held them */
    struct failure failure;   /* the first of a setter */
    char token[WIRE_MAX_TOKEN + 1];
    SSL_CTX *tls_context;              /* NULL unless TLS was asked for */
    _Atomic(SSL_CTX *) system_context; /* NULL until a token needs it */
    bool has_authorities, no_tls;
    char name[256]; /* to verify, or empty for the address's host */
};

/* Until knnd_options_free(). Passes NULL through. */
knnd_options *options_ref(knnd_options *options);

/* The system's authorities, which are read once, when first needed. Returns NULL on failure. */
SSL_CTX *options_system_context(knnd_options *options, struct failure *failure);

/* Whether they make sense, together and for that kind of address. */
bool options_check(const knnd_options *options, bool is_unix, struct failure *failure);

#endif
