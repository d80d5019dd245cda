/* How to reach a server: its address, token and other settings, as given or else from the KNND_
 * variables. Both libknnd and knn compile this, so that they read the environment alike. */
#ifndef CLIENT_COMMON_ACCESS_H
#define CLIENT_COMMON_ACCESS_H

#include "base/tristate.h"
#include "client/include/knnd.h"

/* The settings that were given. Any string may be NULL. */
struct access {
    const char *token_file;
    bool no_tls; /* never with any of the following; the variables for TLS are then ignored */
    bool tls;    /* which each of the following implies */
    const char *tls_ca, *tls_certificate, *tls_key, *tls_name;
    enum tristate shared_memory; /* TRISTATE_AUTO leaves it to the variable */
};

/* Returns `address`, or for NULL $KNND_SERVER, or else the default. */
const char *access_address(const char *address);

bool access_asks_for_tls(const struct access *access);

bool access_shares_memory(const struct access *given);

/* Returns what is wrong with the variables that apply to this address, or NULL. */
const char *access_error(const struct access *given, const char *address);

/* Makes options for this address from the given settings, and the environment's for the rest.
 * Returns NULL if memory is short; connecting reports any other failure. */
knnd_options *access_options(struct access given, const char *address);

#endif
