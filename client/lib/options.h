/* knnd_options: the token and other settings with which to connect. They are reference-counted, and
 * immutable while any client holds them, so clients on any threads may share them. */
#ifndef CLIENT_LIB_OPTIONS_H
#define CLIENT_LIB_OPTIONS_H

#include <stdatomic.h>

#include "client/lib/tls.h"
#include "proto/wire.h"

struct knnd_options {
    atomic_uint references;
    atomic_bool was_set_late;          /* a setter came while a client held them */
    struct failure failure;            /* the first failure of any setter */
    char token[WIRE_MAX_TOKEN + 1];    /* empty for none */
    SSL_CTX *tls_context;              /* NULL unless TLS was asked for */
    _Atomic(SSL_CTX *) system_context; /* NULL until a token needs it */
    bool has_authorities, no_tls, no_shared_memory;
    char name[256]; /* to verify, or empty for the address's host */
};

/* Takes a reference, which knnd_options_free() drops. Passes NULL through. */
knnd_options *options_ref(knnd_options *options);

/* Returns a context that trusts the system's authorities, made on first use; or NULL. */
SSL_CTX *options_system_context(knnd_options *options, struct failure *failure);

/* Checks that the options agree with each other and with the kind of address. */
bool options_check(const knnd_options *options, bool is_unix, struct failure *failure);

#endif
