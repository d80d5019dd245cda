/* knnd's settings, from its command line and its INI file. settings.c has the table that both are
 * read by, and docs/configuration.md explains each setting. */
#ifndef DAEMON_SERVER_SETTINGS_SETTINGS_H
#define DAEMON_SERVER_SETTINGS_SETTINGS_H

#include <limits.h>

#include "base/options.h"
#include "daemon/server/access.h"
#include "daemon/server/net/server.h"

#define MAX_OPTIONS 64

enum action {
    ACTION_SERVE,
    ACTION_CHECK_CONFIG,
    ACTION_LIST_DEVICES,
    ACTION_SELF_TEST,
    ACTION_HELP,
    ACTION_VERSION,
};

/* Where a setting came from: one of these, or else a line of the file. */
enum {
    FROM_DEFAULT = 0,
    FROM_OPTION = -1,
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

/* A plain value, which can be copied. Text that is empty was not given. */
struct settings {
    /* From the command line alone. */
    enum action action;
    const char *file; /* borrowed; or NULL */

    struct {
        struct listen_addresses listen;
        char http[ADDRESS_SIZE];
        char data_dir[PATH_MAX];
        bool in_memory;
        struct device_choices devices;
        struct health_options health;
        uint64_t loops;
        uint64_t busy_poll; /* in microseconds; the default is left to the device */
        bool no_coalesce;
    } start; /* a reload cannot change these */

    char tls_certificate[PATH_MAX], tls_key[PATH_MAX], tls_client_ca[PATH_MAX];
    char query_token_file[PATH_MAX], admin_token_file[PATH_MAX];
    enum role anonymous;
    struct limits limits;

    int origins[MAX_OPTIONS]; /* by row of the table */
    int listen_origins[MAX_ADDRESSES];
};

/* Identifies a setting by its member of struct settings. */
#define SETTING(member) offsetof(struct settings, member)

extern const struct program knnd_program;

/* Sets the defaults, and then what the options say. It reads no file, and borrows argv. */
bool settings_parse(struct settings *settings, int argc, char **argv, struct error *error);
void settings_print_help(void);

/* Reads the settings' `file`, if they have one, and checks that they agree with each other. A line
 * that an option overrides is only checked. An error names the line. */
bool settings_read_file(struct settings *settings, struct error *error);

/* Returns the row for a key of the file, in any letter case, or NULL. */
const struct option_spec *setting_find(const char *key);
const char *setting_key(size_t setting);

int settings_origin(const struct settings *settings, size_t setting);
void settings_set_origin(struct settings *settings, const struct option_spec *row, int origin);

static inline bool settings_have(const struct settings *settings, size_t setting)
{
    return settings_origin(settings, setting) != FROM_DEFAULT;
}

/* Puts the setting's line or option before the error's message, and returns false. */
bool settings_blame(const struct settings *settings, size_t setting, struct error *error);
bool settings_blame_at(const struct settings *settings, size_t setting, int origin,
                       struct error *error);

/* Warns of each difference that only a restart can apply. */
void settings_compare(const struct settings *running, const struct settings *read);

/* Builds what a reload replaces: the limits, and the tokens and certificates from their files. The
 * caller clears it, unless this fails. An error names the line or option at fault. */
bool runtime_config_load(const struct settings *settings, struct runtime_config *config,
                         struct error *error);

/* Checks that the addresses resolve, and that any beyond this host may be served. */
bool runtime_config_check_addresses(const struct settings *settings,
                                    const struct runtime_config *config, struct error *error);

#endif
