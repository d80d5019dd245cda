/* Who may do what. It keeps only the digests of tokens, and is a plain value that may be copied. */
#ifndef DAEMON_SERVER_ACCESS_H
#define DAEMON_SERVER_ACCESS_H

#include "base/error.h"
#include <stdint.h>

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
enum role keyring_role(const struct keyring *keyring, const struct credential *credential,
                       struct error *error);

/* The settings that may change while the daemon runs. Each loop has a copy of its own.
 * docs/configuration.md explains them. */

struct limits {
    uint64_t device_memory; /* 0 leaves it to the device */
    uint64_t host_memory;
    uint64_t max_indexes;
    uint64_t max_uploads, max_client_uploads;
    uint64_t max_connections;
    uint64_t max_frame;
    uint64_t max_queue, max_client_queue;
    uint64_t max_work, max_client_work;

    /* In nanoseconds, and 0 is never. */
    uint64_t hello_timeout, stall_timeout, idle_timeout, drain_timeout;
    uint64_t slow_request;
};

struct access_policy {
    struct limits limits;
    struct keyring keyring;
    bool requires_certificates; /* of clients over TCP */
    bool checks_users; /* a client without a certificate must be a local user who is trusted */
};

#endif
