#include "daemon/net/rules.h"

#include "base/log.h"

static enum role role_of_anyone(const struct rules *rules)
{
    return rules->policy.requires_certificates ? ROLE_NONE : rules->policy.keyring.anonymous;
}

bool rules_allow_exposure(const struct rules *rules, const char *address, struct error *error)
{
    return role_of_anyone(rules) == ROLE_NONE || rules->is_anonymous_given ||
           FAIL(error, ERROR_INVALID,
                "other hosts can reach %s, and nothing would stop them: give --admin-token-file, "
                "--query-token-file or --tls-client-ca; or, on a network that you trust, "
                "--anonymous admin",
                address);
}

void rules_warn_of_exposure(const struct rules *rules, const char *address)
{
    if (role_of_anyone(rules) == ROLE_ADMIN)
        log_warning("anyone who can reach %s can read, replace and drop every index", address);
    else if (rules->tls == NULL && rules->policy.keyring.count > 0)
        log_warning("tokens travel to %s unencrypted: give --tls-certificate", address);
}

void rules_clear(struct rules *rules)
{
    SSL_CTX_free(rules->tls);
    rules->tls = NULL;
}
