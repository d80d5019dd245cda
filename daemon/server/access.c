#include "daemon/server/access.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#include "base/lines.h"
#include "proto/wire.h"

bool credential_init(struct credential *credential, const char *token, struct error *error)
{
    *credential = (struct credential){.has_token = token[0] != '\0'};
    if (!credential->has_token ||
        SHA256((const unsigned char *)token, strlen(token), credential->digest) != NULL)
        return true;
    ERR_clear_error();
    return error_no_memory(error);
}

static enum role role_of(const struct keyring *keyring, const struct credential *credential)
{
    unsigned role = ROLE_NONE;
    for (unsigned i = 0; i < keyring->count; i++) {
        bool matches = CRYPTO_memcmp(keyring->keys[i].credential.digest, credential->digest,
                                     sizeof credential->digest) == 0;
        role |= matches * keyring->keys[i].role; /* no token has two roles */
    }
    return role;
}

enum role keyring_role(const struct keyring *keyring, const struct credential *credential,
                       struct error *error)
{
    if (!credential->has_token || keyring->count == 0) {
        if (keyring->anonymous == ROLE_NONE)
            error_set(error, ERROR_DENIED, "this server needs a token");
        return keyring->anonymous;
    }
    enum role role = role_of(keyring, credential);
    if (role != ROLE_NONE)
        return MAX(role, keyring->anonymous);
    error_set(error, ERROR_DENIED, "this server does not accept that token");
    return ROLE_NONE;
}

static bool add(struct keyring *keyring, const char *token, enum role role, struct error *error)
{
    /* Otherwise a token that was commented out as in knnd.conf would still be accepted. */
    if (token[0] == ';')
        return FAIL(error, ERROR_INVALID, "a comment starts with '#' here, and no token with ';'");
    for (const char *at = token; *at != '\0'; at++) {
        if (*at <= ' ' || *at > '~')
            return FAIL(error, ERROR_INVALID, "a token is printable ASCII without spaces");
    }
    if (strlen(token) > WIRE_MAX_TOKEN)
        return FAIL(error, ERROR_INVALID, "a token has at most %d characters", WIRE_MAX_TOKEN);
    if (keyring->count == MAX_TOKENS)
        return FAIL(error, ERROR_INVALID, "there may be %d tokens in all", MAX_TOKENS);

    struct credential *credential = &keyring->keys[keyring->count].credential;
    if (!credential_init(credential, token, error))
        return false;
    enum role known = role_of(keyring, credential);
    if (known != ROLE_NONE && known != role)
        return FAIL(error, ERROR_INVALID, "an admin token must differ from every query token");
    keyring->keys[keyring->count++].role = role;
    return true;
}

bool keyring_read(struct keyring *keyring, const char *path, enum role role, struct error *error)
{
    struct lines lines;
    unsigned before = keyring->count;
    bool ok = lines_open(&lines, path, error);
    for (const char *line; ok && (line = lines_next(&lines)) != NULL;) {
        if (line[0] != '\0' && line[0] != '#' && !(ok = add(keyring, line, role, error)))
            error_wrap(error, "%s:%u", path, lines.number);
    }
    lines_close(&lines);
    return ok && (keyring->count > before || FAIL(error, ERROR_INVALID, "%s has no token", path));
}
