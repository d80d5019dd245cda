/* Who may do what. It keeps only the digests of tokens, and is a plain value that may be copied. */
#ifndef DAEMON_SERVICE_KEYRING_H
#define DAEMON_SERVICE_KEYRING_H

#include "base/error.h"

#define MAX_TOKENS 64

/* Each may do all that those before it may. */
enum role {
    ROLE_NONE,
    ROLE_QUERY,
    ROLE_ADMIN,
};

/* What a client showed. Zeroed is no token. */
struct credential {
    bool has_token;
    unsigned char digest[32];
};

struct keyring {
    enum role anonymous;
    unsigned count;
    struct {
        struct credential credential;
        enum role role;
    } keys[MAX_TOKENS];
};

/* Adds the tokens of a file, which must have some. No error quotes one. */
bool keyring_read(struct keyring *keyring, const char *path, enum role role, struct error *error);

/* An empty token is none. */
bool credential_init(struct credential *credential, const char *token, struct error *error);

/* Its time tells nothing of any token. The error says why the role is ROLE_NONE. */
enum role keyring_judge(const struct keyring *keyring, const struct credential *credential,
                        struct error *error);

#endif
