/* The server's certificates, and the TLS that it speaks. */
#ifndef DAEMON_SERVER_NET_TLS_H
#define DAEMON_SERVER_NET_TLS_H

#include <openssl/ssl.h>

#include "base/error.h"

/* Returns a context to SSL_CTX_free(), or NULL. It is usable once it has a certificate and a key.
 */
SSL_CTX *tls_create(struct error *error);

/* Each reads a PEM file, and names it in any error. The key comes after the certificate. */
bool tls_use_certificate(SSL_CTX *context, const char *path, struct error *error);
bool tls_use_key(SSL_CTX *context, const char *path, struct error *error);
bool tls_require_certificates(SSL_CTX *context, const char *authorities, struct error *error);

/* When the certificate expires, in Unix time. */
int64_t tls_expiry(const SSL_CTX *context);

/* A static phrase for this thread's latest failure in OpenSSL, which is then forgotten. */
const char *tls_problem(void);

#endif
