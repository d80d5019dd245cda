#include "client/lib/tls.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* 112 bits, as Python demands: no RSA key under 2,048 bits, and no signature by SHA-1. */
#define SECURITY_LEVEL 2
/* The two buffers replace OpenSSL's read-ahead, which moves all that it holds for every record.
 * Their pages are touched only as far as a connection fills them. */
#define INPUT_SIZE ((size_t)256 << 10)
#define OUTPUT_SIZE ((size_t)128 << 10)
/* A full record, and any message of the protocol's own that goes with it. */
#define RECORD_ROOM ((size_t)SSL3_RT_MAX_PACKET_SIZE + 1024)

struct tls {
    SSL *ssl;
    BIO *wire; /* the socket's end of the BIO pair */
    bool verified;
    bool asked_for_certificate;
    char name[256];
};

/* ---- Contexts ---- */

/* Without this, OpenSSL would ask for the password on the terminal. */
static int refuse_password(char *password, int size, int writing, void *asked)
{
    (void)writing;
    if (size > 0)
        *password = '\0';
    if (asked != NULL)
        *(bool *)asked = true;
    return -1;
}

SSL_CTX *tls_context_new(struct failure *failure)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    ERR_clear_error();
    if (context == NULL) {
        failure_set(failure, KNND_NO_MEMORY, "OpenSSL cannot start");
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) /* the system may ask for more */
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    if (SSL_CTX_get_security_level(context) < SECURITY_LEVEL)
        SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* Whatever the user names is an anchor, be it an intermediate or the server's own. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_default_passwd_cb(context, refuse_password);
    return context;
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

bool tls_context_add_authorities(SSL_CTX *context, const char *path, struct failure *failure)
{
    ERR_clear_error();
    bool ok = path == NULL
                  ? SSL_CTX_set_default_verify_paths(context) || FAIL_NO_MEMORY(failure)
                  : SSL_CTX_load_verify_file(context, path) ||
                        unreadable("authorities", path, "expected PEM certificates", failure);
    ERR_clear_error();
    return ok;
}

static bool set_key(SSL_CTX *context, const char *certificate, const char *key,
                    struct failure *failure)
{
    bool encrypted = false;
    SSL_CTX_set_default_passwd_cb_userdata(context, &encrypted);
    bool taken = SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM);
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    if (!taken && ERR_GET_LIB(ERR_peek_error()) != ERR_LIB_X509)
        return unreadable("a key", key,
                          encrypted ? "it is encrypted; `openssl pkey` makes a plain copy"
                                    : "expected a PEM private key",
                          failure);
    return (taken && SSL_CTX_check_private_key(context)) ||
           FAIL(failure, KNND_INVALID, "%s is not the key of %s", key, certificate);
}

bool tls_context_set_identity(SSL_CTX *context, const char *certificate, const char *key,
                              struct failure *failure)
{
    ERR_clear_error();
    bool ok = SSL_CTX_use_certificate_chain_file(context, certificate)
                  ? set_key(context, certificate, key, failure)
                  : unreadable("a certificate", certificate, "expected PEM", failure);
    ERR_clear_error();
    return ok;
}

/* ---- Failures ---- */

static void explain_verify_error(const struct tls *tls, struct failure *failure)
{
    long result = SSL_get_verify_result(tls->ssl);
    switch (result) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        failure_set(failure, KNND_UNTRUSTED,
                    "the server's certificate is not for %s; connect by a name that it lists in "
                    "subjectAltName, or give that as the TLS name",
                    tls->name);
        break;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
        failure_set(failure, KNND_UNTRUSTED,
                    "the server's certificate is from an unknown authority; give that authority's "
                    "certificate as the CA file");
        break;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        failure_set(failure, KNND_UNTRUSTED,
                    "the server's certificate, or its authority's, %s; have it replaced, or check "
                    "this host's clock",
                    result == X509_V_ERR_CERT_HAS_EXPIRED ? "has expired" : "is not valid yet");
        break;
    default:
        failure_set(failure, KNND_UNTRUSTED, "the server's certificate fails verification: %s",
                    X509_verify_cert_error_string(result));
    }
}

/* Returns NULL unless the server's alert is about our certificate. */
static const char *certificate_refusal(const struct tls *tls, int alert)
{
    if (!tls->asked_for_certificate)
        return NULL;
    switch (alert) {
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_HANDSHAKE_FAILURE: /* as TLS 1.2 puts it */
        return "the server requires a client certificate; give one from an authority that it "
               "trusts";
    case SSL_AD_UNKNOWN_CA:
        return "the server does not trust the client certificate's authority; give one from an "
               "authority that it does";
    case SSL_AD_CERTIFICATE_EXPIRED:
        return "the client certificate has expired; renew it";
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_DECRYPT_ERROR:
    case SSL_AD_ACCESS_DENIED:
        return "the server refused the client certificate; check that it is valid, and for clients";
    default:
        return NULL;
    }
}

static void explain(const struct tls *tls, unsigned long error, struct failure *failure)
{
    int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
    const char *refusal = certificate_refusal(tls, reason - SSL_AD_REASON_OFFSET);
    const char *words = ERR_reason_error_string(error);
    if (SSL_get_verify_result(tls->ssl) != X509_V_OK)
        explain_verify_error(tls, failure);
    else if (refusal != NULL)
        failure_set(failure, KNND_DENIED, "%s", refusal);
    else if (!tls->verified && reason == SSL_R_WRONG_VERSION_NUMBER)
        failure_set(failure, KNND_PROTOCOL,
                    "the server does not speak TLS; give it a certificate, or connect without");
    else
        failure_set(failure, tls->verified ? KNND_CONNECTION : KNND_PROTOCOL, "TLS failed: %s",
                    words != NULL ? words : "OpenSSL gives no reason");
}

/* Returns whether an operation that stopped with this result only waits for more input. */
static bool is_waiting(const struct tls *tls, int result, struct failure *failure)
{
    int stop = SSL_get_error(tls->ssl, result);
    if (stop == SSL_ERROR_WANT_READ)
        return true;
    if (stop == SSL_ERROR_ZERO_RETURN)
        failure_set(failure, KNND_CONNECTION, "the server closed it");
    else
        explain(tls, ERR_peek_error(), failure);
    ERR_clear_error();
    return false;
}

/* ---- The handshake ---- */

static int on_certificate_request(SSL *ssl, void *context)
{
    (void)ssl;
    ((struct tls *)context)->asked_for_certificate = true;
    return 1;
}

/* A certificate lists neither an IPv6 address's zone, nor a name's last dot. */
static bool take_name(struct tls *tls, const char *name, struct failure *failure)
{
    size_t length = MIN(strcspn(name, "%"), sizeof tls->name - 1);
    memcpy(tls->name, name, length > 0 && name[length - 1] == '.' ? length - 1 : length);
    /* OpenSSL matches an empty name with any host, and a leading dot with any in a domain. */
    return (tls->name[0] != '\0' && tls->name[0] != '.') ||
           FAIL(failure, KNND_INVALID, "'%s' is not a name that TLS can verify", name);
}

static bool expect_name(struct tls *tls)
{
    struct in6_addr number;
    if (inet_pton(AF_INET, tls->name, &number) == 1 || inet_pton(AF_INET6, tls->name, &number) == 1)
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), tls->name);
    SSL_set_hostflags(tls->ssl,
                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return SSL_set1_host(tls->ssl, tls->name) && SSL_set_tlsext_host_name(tls->ssl, tls->name);
}

static bool prepare(struct tls *tls, SSL_CTX *context)
{
    BIO *inner;
    if ((tls->ssl = SSL_new(context)) == NULL ||
        !BIO_new_bio_pair(&inner, OUTPUT_SIZE, &tls->wire, INPUT_SIZE))
        return false;
    SSL_set_bio(tls->ssl, inner, inner);
    SSL_set_cert_cb(tls->ssl, on_certificate_request, tls);
    SSL_set_connect_state(tls->ssl);
    return expect_name(tls);
}

static bool advance_handshake(struct tls *tls, struct failure *failure)
{
    int result = SSL_do_handshake(tls->ssl);
    if (result != 1)
        return is_waiting(tls, result, failure);
    /* A system may be set up to allow ciphers that need no certificate. */
    tls->verified = SSL_get0_peer_certificate(tls->ssl) != NULL;
    return tls->verified || FAIL(failure, KNND_UNTRUSTED, "the server showed no certificate");
}

struct tls *tls_new(SSL_CTX *context, const char *name, struct failure *failure)
{
    struct tls *tls = calloc(1, sizeof *tls);
    ERR_clear_error();
    if ((tls != NULL || FAIL_NO_MEMORY(failure)) && take_name(tls, name, failure) &&
        (prepare(tls, context) || FAIL_NO_MEMORY(failure)) && advance_handshake(tls, failure))
        return tls;
    tls_free(tls);
    ERR_clear_error();
    return NULL;
}

/* Sends no close_notify: a frame shows by itself whether it was cut short. */
void tls_free(struct tls *tls)
{
    if (tls == NULL)
        return;
    SSL_free(tls->ssl);
    BIO_free(tls->wire);
    free(tls);
}

bool tls_is_verified(const struct tls *tls)
{
    return tls->verified;
}

/* ---- Towards the server ---- */

/* Writes only as many records as have room, so that OpenSSL never holds half of a write. */
bool tls_write(struct tls *tls, const uint8_t *bytes, size_t size, size_t *taken)
{
    size_t room = tls->verified ? BIO_ctrl_get_write_guarantee(SSL_get_wbio(tls->ssl)) : 0;
    size = MIN(size, room / RECORD_ROOM * SSL3_RT_MAX_PLAIN_LENGTH);
    *taken = 0;
    if (size == 0 || SSL_write_ex(tls->ssl, bytes, size, taken))
        return true;
    ERR_clear_error();
    return false;
}

size_t tls_output(const struct tls *tls, char **bytes)
{
    return BIO_ctrl_pending(tls->wire) > 0 ? (size_t)BIO_nread0(tls->wire, bytes) : 0;
}

void tls_output_sent(struct tls *tls, size_t size)
{
    char *bytes;
    BIO_nread(tls->wire, &bytes, (int)size);
}

/* ---- From the server ---- */

size_t tls_input_space(struct tls *tls, char **space)
{
    return (size_t)BIO_nwrite0(tls->wire, space);
}

void tls_input_commit(struct tls *tls, size_t size)
{
    char *space;
    BIO_nwrite(tls->wire, &space, (int)size);
}

bool tls_has_input(const struct tls *tls)
{
    return BIO_ctrl_wpending(tls->wire) > 0 || SSL_pending(tls->ssl) > 0;
}

bool tls_read(struct tls *tls, uint8_t *space, size_t size, size_t *got, struct failure *failure)
{
    ERR_clear_error(); /* or the program's own errors would pass for ours */
    *got = 0;
    if (!tls->verified)
        return advance_handshake(tls, failure);
    return SSL_read_ex(tls->ssl, space, size, got) || is_waiting(tls, 0, failure);
}
