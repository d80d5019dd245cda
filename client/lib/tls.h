/* The client's end of TLS: OpenSSL contexts, and a session between two memory buffers. A session
 * owns no socket, so OpenSSL can raise no SIGPIPE, and one system call moves many records. Each
 * function leaves OpenSSL's error queue empty. */
#ifndef CLIENT_LIB_TLS_H
#define CLIENT_LIB_TLS_H

#include <openssl/types.h>

#include "client/lib/failure.h"

/* ---- Contexts: the authorities that a client trusts, and the certificate that it shows ---- */

/* Returns a context that trusts nobody yet, or NULL. */
SSL_CTX *tls_context_new(struct failure *failure);

/* Trusts the authorities in a PEM file, or for a NULL path the system's. */
bool tls_context_add_authorities(SSL_CTX *context, const char *path, struct failure *failure);

bool tls_context_set_identity(SSL_CTX *context, const char *certificate, const char *key,
                              struct failure *failure);

/* ---- Sessions ---- */

/* Starts the handshake with a server that must prove this host name or IP address. Returns NULL on
 * failure. */
struct tls *tls_new(SSL_CTX *context, const char *name, struct failure *failure);
void tls_free(struct tls *tls);

/* Whether the handshake is over, and the server has proved its name. */
bool tls_is_verified(const struct tls *tls);

/* ---- Towards the server ---- */

/* Encrypts what there is room for, which is nothing until the server is verified, and sets `taken`.
 * Returns false if the session is broken. */
bool tls_write(struct tls *tls, const uint8_t *bytes, size_t size, size_t *taken);

/* Lends the next bytes for the socket, and then drops those that it took. */
size_t tls_output(const struct tls *tls, char **bytes);
void tls_output_sent(struct tls *tls, size_t size);

/* ---- From the server ---- */

/* Lends room for the socket's next bytes, and then takes those that came. There is room unless
 * tls_has_input(). */
size_t tls_input_space(struct tls *tls, char **space);
void tls_input_commit(struct tls *tls, size_t size);

/* Whether tls_read() has work that polling the socket would not show. */
bool tls_has_input(const struct tls *tls);

/* Advances the handshake, or decrypts up to a record. `got` may be 0. */
bool tls_read(struct tls *tls, uint8_t *space, size_t size, size_t *got, struct failure *failure);

#endif
