/* How to connect, as the caller described it. Clients on any thread may hold the same options,
 * which then no longer change. */
#ifndef CLIENT_LIB_OPTIONS_H
#define CLIENT_LIB_OPTIONS_H

#include <stdatomic.h>

#include "client/lib/tls.h"

#define MAX_TOKEN 1024

struct token {
    char text[MAX_TOKEN + 1]; /* empty for none */
};

bool token_set(struct token *token, const char *text, struct failure *failure);

/* Takes the first line that is neither blank nor a comment. The file may be a pipe. */
bool token_read(struct token *token, const char *path, struct failure *failure);

void token_wipe(struct token *token);

struct knnd_options {
    atomic_uint references;
    atomic_bool was_set_late; /* a setter came while a client held them */
    struct failure failure;   /* the first of a setter */
    struct token token;
    SSL_CTX *context;                  /* NULL unless TLS was asked for */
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
