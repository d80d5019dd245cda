#ifndef DAEMON_SERVER_SETTINGS_SETTINGS_H
#define DAEMON_SERVER_SETTINGS_SETTINGS_H

#include <limits.h>
#include <stdint.h>

#include "daemon/server/access.h"
#include "daemon/server/net/server.h"

/* What the operator can set, by an option or in a file. docs/configuration.md explains each. */

#define ADDRESS_SIZE 272

/* The identifier, the name, the kind of value, the member that takes it, and any bounds. */
#define SETTINGS(X)                                                                               \
    X(LISTEN, "listen", ADDRESSES, start.listen, 0, 0)                                            \
    X(HTTP, "http", TCP_ADDRESS, start.http, 0, 0)                                                \
    X(DATA_DIR, "data-dir", PATH, start.data_dir, 0, 0)                                           \
    X(IN_MEMORY, "in-memory", SWITCH, start.in_memory, 0, 0)                                      \
    X(DEVICE, "device", DEVICES, start.devices, 0, 0)                                             \
    X(DEVICE_TIMEOUT, "device-timeout", SECONDS, start.health.timeout, 0, 0)                      \
    X(DEVICE_CHECK, "device-check", SECONDS, start.health.check_interval, 0, 0)                   \
    X(LOOPS, "loops", NUMBER, start.loops, 1, MAX_LOOPS)                                          \
    X(BUSY_POLL, "busy-poll", NUMBER, start.busy_poll, 0, 1000000)                                \
    X(NO_COALESCE, "no-coalesce", SWITCH, start.no_coalesce, 0, 0)                                \
    X(TLS_CERTIFICATE, "tls-certificate", PATH, tls_certificate, 0, 0)                            \
    X(TLS_KEY, "tls-key", PATH, tls_key, 0, 0)                                                    \
    X(TLS_CLIENT_CA, "tls-client-ca", PATH, tls_client_ca, 0, 0)                                  \
    X(QUERY_TOKEN_FILE, "query-token-file", PATH, query_token_file, 0, 0)                         \
    X(ADMIN_TOKEN_FILE, "admin-token-file", PATH, admin_token_file, 0, 0)                         \
    X(ANONYMOUS, "anonymous", ROLE, anonymous, 0, 0)                                              \
    X(DEVICE_MEMORY, "device-memory", NUMBER, limits.device_memory, 1, INT64_MAX)                 \
    X(HOST_MEMORY, "host-memory", NUMBER, limits.host_memory, 1, INT64_MAX)                       \
    X(MAX_INDEXES, "max-indexes", NUMBER, limits.max_indexes, 1, UINT32_MAX)                      \
    X(MAX_UPLOADS, "max-uploads", NUMBER, limits.max_uploads, 1, UINT32_MAX)                      \
    X(MAX_CLIENT_UPLOADS, "max-client-uploads", NUMBER, limits.max_client_uploads, 1, 4096)       \
    X(MAX_CONNECTIONS, "max-connections", NUMBER, limits.max_connections, 1, INT32_MAX)           \
    X(MAX_FRAME, "max-frame", NUMBER, limits.max_frame, 128 << 10, 1 << 30)                       \
    X(MAX_CLIENT_QUEUE, "max-client-queue", NUMBER, limits.max_client_queue, 64 << 10, INT64_MAX) \
    X(MAX_QUEUE, "max-queue", NUMBER, limits.max_queue, 64 << 10, INT64_MAX)                      \
    X(MAX_CLIENT_WORK, "max-client-work", NUMBER, limits.max_client_work, 1, INT64_MAX)           \
    X(MAX_WORK, "max-work", NUMBER, limits.max_work, 1, INT64_MAX)                                \
    X(HELLO_TIMEOUT, "hello-timeout", SECONDS, limits.hello_timeout, 0, 0)                        \
    X(STALL_TIMEOUT, "stall-timeout", SECONDS, limits.stall_timeout, 0, 0)                        \
    X(IDLE_TIMEOUT, "idle-timeout", SECONDS, limits.idle_timeout, 0, 0)                           \
    X(DRAIN_TIMEOUT, "drain-timeout", SECONDS, limits.drain_timeout, 0, 0)                        \
    X(SLOW_REQUEST, "slow-request", SECONDS, limits.slow_request, 0, 0)

enum setting {
#define X(id, name, kind, member, least, most) SETTING_##id,
    SETTINGS(X)
#undef X
    SETTING_COUNT,
};

/* Where a setting came from: one of these, or else a line of the file. */
enum {
    FROM_DEFAULT = 0,
    FROM_OPTION = -1,
};

struct addresses {
    size_t count;
    char each[MAX_ADDRESSES][ADDRESS_SIZE];
};

struct device_choices {
    char each[MAX_DEVICES][16];
};

static inline unsigned device_choice_count(const struct device_choices *devices)
{
    unsigned count = 0;
    while (count < MAX_DEVICES && devices->each[count][0] != '\0')
        count++;
    return count;
}

/* A plain value. Text that is empty was not given. */
struct settings {
    struct {
        struct addresses listen;
        char http[ADDRESS_SIZE];
        char data_dir[PATH_MAX];
        bool in_memory;
        struct device_choices devices;
        struct health_options health;
        uint64_t loops;
        uint64_t busy_poll; /* in microseconds; the default is left to the device */
        bool no_coalesce;
    } start; /* those that a reload cannot change */

    char tls_certificate[PATH_MAX], tls_key[PATH_MAX], tls_client_ca[PATH_MAX];
    char query_token_file[PATH_MAX], admin_token_file[PATH_MAX];
    enum role anonymous;
    struct limits limits;

    const char *file; /* borrowed; or NULL */
    int origins[SETTING_COUNT];
    int listen_origins[MAX_ADDRESSES];
};

/* Sets the defaults. */
void settings_init(struct settings *settings);

const char *setting_name(enum setting setting);
bool setting_is_switch(enum setting setting);

/* A relative path from the file starts at the file's folder. The error does not name the setting.
 */
bool settings_set(struct settings *settings, enum setting setting, const char *value, int origin,
                  struct error *error);

static inline bool settings_have(const struct settings *settings, enum setting setting)
{
    return settings->origins[setting] != FROM_DEFAULT;
}

/* Puts the setting's line or option before the message, and returns false. */
bool settings_blame(const struct settings *settings, enum setting setting, struct error *error);
bool settings_blame_at(const struct settings *settings, enum setting setting, int origin,
                       struct error *error);

/* Warns of each difference that only a restart can apply. */
void settings_compare(const struct settings *running, const struct settings *read);

/* knnd's command line. */

enum action {
    ACTION_SERVE,
    ACTION_CHECK_CONFIG,
    ACTION_LIST_DEVICES,
    ACTION_SELF_TEST,
    ACTION_HELP,
    ACTION_VERSION,
};

struct options {
    enum action action;
    struct settings settings; /* the defaults, and what the options set; no file has been read */
};

extern const char options_help[];

/* The options borrow argv. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);

/* The INI file of settings. */

/* Reads the settings' `file`, if they have one, and checks that they agree. A line for what an
 * option has set is only checked. An error names the line. */
bool settings_read_file(struct settings *settings, struct error *error);

/* From settings to the rules that a server runs by: it reads the files that they name. An error
 * names the line or option at fault. */

/* Sets rules to clear, unless it fails. */
bool runtime_config_load(const struct settings *settings, struct runtime_config *rules,
                         struct error *error);

/* Whether the addresses resolve, and the rules are fit for them. */
bool runtime_config_check_addresses(const struct settings *settings,
                                    const struct runtime_config *rules, struct error *error);

/* The numbers and words of settings, in any locale. An error says what was expected. */

/* It may end in K, M, G or T. */
bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number,
                  struct error *error);

bool parse_seconds(const char *text, uint64_t *nanoseconds, struct error *error);
bool parse_switch(const char *text, bool *is_on, struct error *error);
bool parse_role(const char *text, enum role *role, struct error *error);

#endif
