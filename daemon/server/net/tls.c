#include "daemon/server/net/tls.h"

#include <openssl/err.h>
#include <string.h>
#include <time.h>

/* The limit on a client's chain, which is parsed and held before the client is authenticated. */
#define MAX_CHAIN_BYTES (8 << 10)

const char *tls_problem(void)
{
    unsigned long first = ERR_peek_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    return reason != NULL ? reason : "OpenSSL failed";
}

/* Without this, OpenSSL would ask the terminal for a passphrase. */
/* NOLINTNEXTLINE(readability-non-const-parameter): it is a pem_password_cb */
static int no_passphrase(char *buffer, int size, int writing, void *context)
{
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

SSL_CTX *tls_create(struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    /* AES-128 first, as the quickest of these; a client without AES instructions has its way. */
    if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20") ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                           "TLS_CHACHA20_POLY1305_SHA256")) {
        error_set(error, ERROR_NO_MEMORY, "cannot set up TLS: %s", tls_problem());
        SSL_CTX_free(context);
        return NULL;
    }
    /* Frames tell for themselves whether they are whole, so a bare end of the stream is an end. */
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA |
                                     SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                     SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* No session is resumed, so every connection is judged by the current authorities. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_max_cert_list(context, MAX_CHAIN_BYTES);
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    return context;
}

bool tls_use_certificate(SSL_CTX *context, const char *path, struct error *error)
{
    return SSL_CTX_use_certificate_chain_file(context, path) == 1 ||
           FAIL(error, ERROR_INVALID, "cannot use %s as a PEM certificate: %s", path,
                tls_problem());
}

bool tls_use_key(SSL_CTX *context, const char *path, struct error *error)
{
    return (SSL_CTX_use_PrivateKey_file(context, path, SSL_FILETYPE_PEM) == 1 &&
            SSL_CTX_check_private_key(context) == 1) ||
           FAIL(error, ERROR_INVALID,
                "cannot use %s as the certificate's PEM key, without a passphrase: %s", path,
                tls_problem());
}

bool tls_require_certificates(SSL_CTX *context, const char *authorities, struct error *error)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* An intermediate authority is trusted without its root, and so without its siblings. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return SSL_CTX_load_verify_file(context, authorities) == 1 ||
           FAIL(error, ERROR_INVALID, "cannot use %s as PEM certificates: %s", authorities,
                tls_problem());
}

int64_t tls_expiry(const SSL_CTX *context)
{
    struct tm date;
    const ASN1_TIME *end = X509_get0_notAfter(SSL_CTX_get0_certificate(context));
    return ASN1_TIME_to_tm(end, &date) == 1 ? timegm(&date) : 0;
}
