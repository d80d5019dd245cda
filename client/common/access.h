/* What the environment says of a server and the way in. libknnd and knn each have a copy of this,
 * so that they agree. */
#ifndef CLIENT_COMMON_ACCESS_H
#define CLIENT_COMMON_ACCESS_H

#include "client/include/knnd.h"

/* Any may be NULL. */
struct access {
    const char *token_file;
    bool no_tls; /* never with any of the following; the variables for TLS are then ignored */
    bool tls;    /* which each of the following implies */
    const char *tls_ca, *tls_certificate, *tls_key, *tls_name;
};

/* That address, or for NULL the environment's, or else the default. */
const char *access_address(const char *address);

bool access_asks_for_tls(const struct access *access);

/* What is wrong with the environment for that address, or NULL. */
const char *access_error(const struct access *given, const char *address);

/* The options for that address: those given, and for the rest the environment's. Returns NULL if
 * memory is short; connecting reports any other failure. */
knnd_options *access_options(struct access given, const char *address);

#endif
