/* The client's end of a TLS session, between two buffers. It owns no socket, so OpenSSL can raise
 * no SIGPIPE, and one system call moves many records. Each function leaves OpenSSL's error queue
 * empty. */
#ifndef CLIENT_LIB_TLS_H
#define CLIENT_LIB_TLS_H

#include <openssl/types.h>

#include "client/lib/failure.h"

/* It trusts nobody yet. Returns NULL on failure. */
SSL_CTX *tls_context_new(struct failure *failure);

/* Those of a PEM file, or with NULL the system's. */
bool tls_context_add_authorities(SSL_CTX *context, const char *path, struct failure *failure);

bool tls_context_set_identity(SSL_CTX *context, const char *certificate, const char *key,
                              struct failure *failure);

/* Starts the handshake with a server that must prove that host name or IP address. Returns NULL on
 * failure. */
struct tls *tls_new(SSL_CTX *context, const char *name, struct failure *failure);
void tls_free(struct tls *tls);

/* Whether the handshake is over, and the server has proved its name. */
bool tls_is_verified(const struct tls *tls);

/* ---- Towards the server ---- */

/* Encrypts what there is room for, which is nothing until the server is verified, and sets `taken`.
 * Returns false if the session is broken. */
bool tls_write(struct tls *tls, const uint8_t *bytes, size_t size, size_t *taken);

/* The next bytes for the socket, and how many of them it took. */
size_t tls_output(const struct tls *tls, char **bytes);
void tls_output_sent(struct tls *tls, size_t size);

/* ---- From the server ---- */

/* Where the socket's next bytes go, and how many came. There is room unless it has input. */
size_t tls_input_space(struct tls *tls, char **space);
void tls_input_commit(struct tls *tls, size_t size);

/* Whether tls_read() has work that no socket will announce. */
bool tls_has_input(const struct tls *tls);

/* Advances the handshake, or decrypts up to a record. `got` may be 0. */
bool tls_read(struct tls *tls, uint8_t *space, size_t size, size_t *got, struct failure *failure);

#endif
