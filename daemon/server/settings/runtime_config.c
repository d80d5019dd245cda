#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/log.h"
#include "daemon/server/net/listener.h"
#include "daemon/server/settings/settings.h"

/* For stored files, the driver, probes, and the clients that are being turned away. */
#define SPARE_DESCRIPTORS 1024

static void warn_unless_private(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IRWXO) != 0)
        log_warning("%s is a secret, but open to every user: chmod o= it", path);
}

static bool read_tokens(const struct settings *settings, enum setting setting, const char *path,
                        enum role role, struct keyring *keyring, struct error *error)
{
    if (!settings_have(settings, setting))
        return true;
    warn_unless_private(path);
    return keyring_read(keyring, path, role, error) || settings_blame(settings, setting, error);
}

static bool read_keyring(const struct settings *settings, struct runtime_config *rules,
                         struct error *error)
{
    struct keyring *keyring = &rules->policy.keyring;
    if (!read_tokens(settings, SETTING_QUERY_TOKEN_FILE, settings->query_token_file, ROLE_QUERY,
                     keyring, error) ||
        !read_tokens(settings, SETTING_ADMIN_TOKEN_FILE, settings->admin_token_file, ROLE_ADMIN,
                     keyring, error))
        return false;
    rules->is_anonymous_given = settings_have(settings, SETTING_ANONYMOUS);
    rules->policy.checks_users = !rules->is_anonymous_given && keyring->count == 0;
    keyring->anonymous = rules->is_anonymous_given ? settings->anonymous
                         : keyring->count > 0      ? ROLE_NONE
                                                   : ROLE_ADMIN;
    if (keyring->count > 0 || keyring->anonymous != ROLE_NONE)
        return true;
    error_set(error, ERROR_INVALID, "without a token file, nobody could connect");
    return settings_blame(settings, SETTING_ANONYMOUS, error);
}

static bool has_partner(const struct settings *settings, enum setting setting, enum setting partner,
                        struct error *error)
{
    if (!settings_have(settings, setting) || settings_have(settings, partner))
        return true;
    error_set(error, ERROR_INVALID, "it needs %s too", setting_name(partner));
    return settings_blame(settings, setting, error);
}

static bool read_tls(const struct settings *settings, struct runtime_config *rules,
                     struct error *error)
{
    if (!has_partner(settings, SETTING_TLS_CERTIFICATE, SETTING_TLS_KEY, error) ||
        !has_partner(settings, SETTING_TLS_KEY, SETTING_TLS_CERTIFICATE, error) ||
        !has_partner(settings, SETTING_TLS_CLIENT_CA, SETTING_TLS_CERTIFICATE, error))
        return false;
    if (!settings_have(settings, SETTING_TLS_CERTIFICATE))
        return true;
    if ((rules->tls = tls_create(error)) == NULL)
        return false;
    if (!tls_use_certificate(rules->tls, settings->tls_certificate, error))
        return settings_blame(settings, SETTING_TLS_CERTIFICATE, error);
    if (!tls_use_key(rules->tls, settings->tls_key, error))
        return settings_blame(settings, SETTING_TLS_KEY, error);
    warn_unless_private(settings->tls_key);
    rules->policy.requires_certificates = settings_have(settings, SETTING_TLS_CLIENT_CA);
    return !rules->policy.requires_certificates ||
           tls_require_certificates(rules->tls, settings->tls_client_ca, error) ||
           settings_blame(settings, SETTING_TLS_CLIENT_CA, error);
}

/* Clients must not take the descriptors that a load needs. */
static void leave_descriptors(const struct settings *settings, struct limits *limits)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    uint64_t most = files.rlim_cur - MIN(files.rlim_cur / 2, SPARE_DESCRIPTORS);
    if (limits->max_connections > most && settings_have(settings, SETTING_MAX_CONNECTIONS))
        log_warning("the limit on open files leaves room for only %" PRIu64 " connections", most);
    limits->max_connections = MIN(limits->max_connections, most);
}

bool runtime_config_load(const struct settings *settings, struct runtime_config *rules,
                         struct error *error)
{
    *rules = (struct runtime_config){.policy.limits = settings->limits};
    leave_descriptors(settings, &rules->policy.limits);
    if (read_keyring(settings, rules, error) && read_tls(settings, rules, error))
        return true;
    runtime_config_clear(rules);
    return false;
}

bool runtime_config_check_addresses(const struct settings *settings,
                                    const struct runtime_config *rules, struct error *error)
{
    const struct addresses *listen = &settings->start.listen;
    bool is_local;
    for (size_t i = 0; i < listen->count; i++) {
        if (address_is_local(listen->each[i], &is_local, error) &&
            (is_local || runtime_config_allows_exposure(rules, listen->each[i], error)))
            continue;
        return settings_blame_at(settings, SETTING_LISTEN, settings->listen_origins[i], error);
    }
    return !settings_have(settings, SETTING_HTTP) ||
           address_is_local(settings->start.http, &is_local, error) ||
           settings_blame(settings, SETTING_HTTP, error);
}
