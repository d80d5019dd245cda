#include "client/lib/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

/* 112 bits, as Python demands: no RSA key under 2,048 bits, and no signature by SHA-1. */
#define SECURITY_LEVEL 2

/* Or OpenSSL would ask for one on the terminal. */
static int refuse_password(char *password, int size, int writing, void *asked)
{
    (void)writing;
    if (size > 0)
        *password = '\0';
    if (asked != NULL)
        *(bool *)asked = true;
    return -1;
}

SSL_CTX *trust_new(struct failure *failure)
{
    SSL_CTX *trust = SSL_CTX_new(TLS_client_method());
    ERR_clear_error();
    if (trust == NULL) {
        failure_set(failure, KNND_NO_MEMORY, "OpenSSL cannot start");
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(trust) < TLS1_2_VERSION) /* the system may ask for more */
        SSL_CTX_set_min_proto_version(trust, TLS1_2_VERSION);
    if (SSL_CTX_get_security_level(trust) < SECURITY_LEVEL)
        SSL_CTX_set_security_level(trust, SECURITY_LEVEL);
    SSL_CTX_set_options(trust, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_verify(trust, SSL_VERIFY_PEER, NULL);
    /* Whatever the user names is an anchor, be it an intermediate or the server's own. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(trust), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_default_passwd_cb(trust, refuse_password);
    return trust;
}

void trust_free(SSL_CTX *trust)
{
    SSL_CTX_free(trust);
}

/* OpenSSL's own words for a file that it cannot parse help nobody, so `otherwise` stands in. */
static bool unreadable(const char *what, const char *path, const char *otherwise,
                       struct failure *failure)
{
    unsigned long error = ERR_peek_error();
    const char *why = otherwise;
    if (ERR_SYSTEM_ERROR(error))
        why = strerror(ERR_GET_REASON(error));
    else if (ERR_GET_LIB(error) == ERR_LIB_SSL && ERR_reason_error_string(error) != NULL)
        why = ERR_reason_error_string(error); /* it parsed, but is too weak */
    return FAIL(failure, KNND_INVALID, "cannot take %s from %s: %s", what, path, why);
}

bool trust_add_authorities(SSL_CTX *trust, const char *path, struct failure *failure)
{
    ERR_clear_error();
    bool ok = path == NULL
                  ? SSL_CTX_set_default_verify_paths(trust) || FAIL_NO_MEMORY(failure)
                  : SSL_CTX_load_verify_file(trust, path) ||
                        unreadable("authorities", path, "expected PEM certificates", failure);
    ERR_clear_error();
    return ok;
}

static bool set_key(SSL_CTX *trust, const char *certificate, const char *key,
                    struct failure *failure)
{
    bool encrypted = false;
    SSL_CTX_set_default_passwd_cb_userdata(trust, &encrypted);
    bool taken = SSL_CTX_use_PrivateKey_file(trust, key, SSL_FILETYPE_PEM);
    SSL_CTX_set_default_passwd_cb_userdata(trust, NULL);
    if (!taken && ERR_GET_LIB(ERR_peek_error()) != ERR_LIB_X509)
        return unreadable("a key", key,
                          encrypted ? "it is encrypted; `openssl pkey` makes a plain copy"
                                    : "expected a PEM private key",
                          failure);
    return (taken && SSL_CTX_check_private_key(trust)) ||
           FAIL(failure, KNND_INVALID, "%s is not the key of %s", key, certificate);
}

bool trust_set_identity(SSL_CTX *trust, const char *certificate, const char *key,
                        struct failure *failure)
{
    ERR_clear_error();
    bool ok = SSL_CTX_use_certificate_chain_file(trust, certificate)
                  ? set_key(trust, certificate, key, failure)
                  : unreadable("a certificate", certificate, "expected PEM", failure);
    ERR_clear_error();
    return ok;
}
