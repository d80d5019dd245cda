/* An OpenSSL context: the authorities that a client trusts, and the certificate that it shows. Each
 * function leaves OpenSSL's error queue empty. */
#ifndef CLIENT_LIB_TRUST_H
#define CLIENT_LIB_TRUST_H

#include <openssl/types.h>

#include "client/lib/failure.h"

/* It trusts nobody yet. Returns NULL on failure. */
SSL_CTX *trust_new(struct failure *failure);
void trust_free(SSL_CTX *trust);

/* Those of a PEM file, or with NULL the system's. */
bool trust_add_authorities(SSL_CTX *trust, const char *path, struct failure *failure);

bool trust_set_identity(SSL_CTX *trust, const char *certificate, const char *key,
                        struct failure *failure);

#endif
