/* Turns settings into the part of the server's state that a reload replaces. */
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

static bool read_tokens(const struct settings *settings, size_t setting, const char *path,
                        enum role role, struct keyring *keyring, struct error *error)
{
    if (!settings_have(settings, setting))
        return true;
    warn_unless_private(path);
    return keyring_read(keyring, path, role, error) || settings_blame(settings, setting, error);
}

static bool read_keyring(const struct settings *settings, struct runtime_config *config,
                         struct error *error)
{
    struct keyring *keyring = &config->policy.keyring;
    if (!read_tokens(settings, SETTING(query_token_file), settings->query_token_file, ROLE_QUERY,
                     keyring, error) ||
        !read_tokens(settings, SETTING(admin_token_file), settings->admin_token_file, ROLE_ADMIN,
                     keyring, error))
        return false;
    config->is_anonymous_given = settings_have(settings, SETTING(anonymous));
    config->policy.checks_users = !config->is_anonymous_given && keyring->count == 0;
    keyring->anonymous = config->is_anonymous_given ? settings->anonymous
                         : keyring->count > 0       ? ROLE_NONE
                                                    : ROLE_ADMIN;
    if (keyring->count > 0 || keyring->anonymous != ROLE_NONE)
        return true;
    error_set(error, ERROR_INVALID, "without a token file, nobody could connect");
    return settings_blame(settings, SETTING(anonymous), error);
}

static bool check_requires(const struct settings *settings, size_t setting, size_t required,
                           struct error *error)
{
    if (!settings_have(settings, setting) || settings_have(settings, required))
        return true;
    error_set(error, ERROR_INVALID, "it needs %s too", setting_key(required));
    return settings_blame(settings, setting, error);
}

static bool read_tls(const struct settings *settings, struct runtime_config *config,
                     struct error *error)
{
    if (!check_requires(settings, SETTING(tls_certificate), SETTING(tls_key), error) ||
        !check_requires(settings, SETTING(tls_key), SETTING(tls_certificate), error) ||
        !check_requires(settings, SETTING(tls_client_ca), SETTING(tls_certificate), error))
        return false;
    if (!settings_have(settings, SETTING(tls_certificate)))
        return true;
    if ((config->tls = tls_create(error)) == NULL)
        return false;
    if (!tls_use_certificate(config->tls, settings->tls_certificate, error))
        return settings_blame(settings, SETTING(tls_certificate), error);
    if (!tls_use_key(config->tls, settings->tls_key, error))
        return settings_blame(settings, SETTING(tls_key), error);
    warn_unless_private(settings->tls_key);
    config->policy.requires_certificates = settings_have(settings, SETTING(tls_client_ca));
    return !config->policy.requires_certificates ||
           tls_require_certificates(config->tls, settings->tls_client_ca, error) ||
           settings_blame(settings, SETTING(tls_client_ca), error);
}

/* Clients must not take the descriptors that a load needs. */
static void reserve_descriptors(const struct settings *settings, struct limits *limits)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    uint64_t most = files.rlim_cur - MIN(files.rlim_cur / 2, SPARE_DESCRIPTORS);
    if (limits->max_connections > most && settings_have(settings, SETTING(limits.max_connections)))
        log_warning("the limit on open files leaves room for only %" PRIu64 " connections", most);
    limits->max_connections = MIN(limits->max_connections, most);
}

bool runtime_config_load(const struct settings *settings, struct runtime_config *config,
                         struct error *error)
{
    *config = (struct runtime_config){.policy.limits = settings->limits};
    reserve_descriptors(settings, &config->policy.limits);
    if (read_keyring(settings, config, error) && read_tls(settings, config, error))
        return true;
    runtime_config_clear(config);
    return false;
}

bool runtime_config_check_addresses(const struct settings *settings,
                                    const struct runtime_config *config, struct error *error)
{
    const struct listen_addresses *listen = &settings->start.listen;
    struct endpoint endpoint;
    for (size_t i = 0; i < listen->count; i++) {
        if (listen_address_resolve(listen->each[i], &endpoint, error) &&
            (endpoint_is_loopback(&endpoint) ||
             runtime_config_allows_exposure(config, listen->each[i], error)))
            continue;
        return settings_blame_at(settings, SETTING(start.listen), settings->listen_origins[i],
                                 error);
    }
    return !settings_have(settings, SETTING(start.http)) ||
           listen_address_resolve(settings->start.http, &endpoint, error) ||
           settings_blame(settings, SETTING(start.http), error);
}
