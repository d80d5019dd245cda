/* Access control: who may do what, and within which limits. */
#ifndef DAEMON_SERVER_ACCESS_H
#define DAEMON_SERVER_ACCESS_H

#include "daemon/core/core.h"

#define MAX_TOKENS 64

/* Each role may do all that those before it may. */
enum role {
    ROLE_NONE,
    ROLE_QUERY,
    ROLE_ADMIN,
};

/* The token that a client showed. Zeroed is none. */
struct credential {
    bool has_token;
    unsigned char digest[32];
};

/* The tokens that the server accepts. It keeps only their digests, and may be copied. */
struct keyring {
    enum role anonymous;
    unsigned count;
    struct {
        struct credential credential;
        enum role role;
    } keys[MAX_TOKENS];
};

/* The settings that may change while the daemon runs. Each event loop has a copy of its own.
 * docs/configuration.md explains them. */
struct access_policy {
    struct limits limits;
    struct keyring keyring;
    bool requires_certificates; /* of clients over TCP */
    bool checks_users; /* a client without a certificate must be a local user who is trusted */
};

/* An empty token is none. */
bool credential_init(struct credential *credential, const char *token, struct error *error);

/* Adds the tokens of a file, which must have some. No error quotes a token. */
bool keyring_read(struct keyring *keyring, const char *path, enum role role, struct error *error);

/* The credential's role, in a time that tells nothing of any token. If that is ROLE_NONE, the error
 * says why. */
enum role keyring_role(const struct keyring *keyring, const struct credential *credential,
                       struct error *error);

#endif
