#include "daemon/server/settings/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/flags.h"
#include "base/log.h"
#include "base/resources.h"
#include "daemon/engine/opencl/device.h"
#include "proto/address.h"
#include "proto/wire.h"

#define MOST_SECONDS 1e9

bool parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number,
                  struct error *error)
{
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    uint64_t digits = strtoull(text, &end, 10);
    const char *unit = *end != '\0' ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit != NULL ? 10 * (int)(unit - units + 1) : 0;
    if (unit != NULL)
        end += strcmp(end + 1, "iB") == 0 ? 3 : 1;

    if (!isdigit((unsigned char)*text) || *end != '\0')
        return FAIL(error, ERROR_INVALID, "expected a whole number, such as 4096 or 64M");
    if (errno != 0 || digits > most >> shift)
        return FAIL(error, ERROR_INVALID, "the most is %" PRIu64, most);
    if (digits << shift < least)
        return FAIL(error, ERROR_INVALID, "the least is %" PRIu64, least);
    *number = digits << shift;
    return true;
}

bool parse_seconds(const char *text, uint64_t *nanoseconds, struct error *error)
{
    char *end;
    double seconds = strtod(text, &end);
    bool is_plain = text[strspn(text, "0123456789.")] == '\0';
    if (!is_plain || end == text || *end != '\0')
        return FAIL(error, ERROR_INVALID, "expected a number of seconds, such as 30 or 0.5");
    if (seconds > MOST_SECONDS)
        return FAIL(error, ERROR_INVALID, "the most is %.0f, and 0 means never", MOST_SECONDS);
    *nanoseconds = (uint64_t)ceil(seconds * SECOND);
    return true;
}

/* Returns the word's place, or -1. */
static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i] != NULL; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return i;
    }
    return -1;
}

bool parse_switch(const char *text, bool *is_on, struct error *error)
{
    int found = find_word(
        text, (const char *[]){"no", "yes", "false", "true", "off", "on", "0", "1", NULL});
    *is_on = found % 2 == 1;
    return found >= 0 || FAIL(error, ERROR_INVALID, "expected yes or no");
}

bool parse_role(const char *text, enum role *role, struct error *error)
{
    int found = find_word(text, (const char *[]){"none", "query", "admin", NULL});
    if (found < 0)
        return FAIL(error, ERROR_INVALID, "expected none, query or admin");
    *role = (enum role)found;
    return true;
}

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define UNIX_PREFIX "unix:"

/* The other cores are for the runners, and for clients on the same host. */
#define DEFAULT_LOOPS(cores) ((cores)*3 / 8)
#define MOST_DEFAULT_LOOPS 16

enum kind {
    ADDRESSES,
    TCP_ADDRESS,
    PATH,
    DEVICES,
    NUMBER,
    SECONDS,
    SWITCH,
    ROLE
};

static const struct row {
    const char *name;
    enum kind kind;
    size_t offset, size;
    uint64_t least, most;
} table[SETTING_COUNT] = {
#define X(id, name, kind, member, least, most)                                                \
    {name,  kind, offsetof(struct settings, member), sizeof((struct settings *)NULL)->member, \
     least, most},
    SETTINGS(X)
#undef X
};

static uint64_t host_memory(void)
{
    uint64_t total = uv_get_total_memory();
    uint64_t allowed = cgroup_memory_limit(CGROUP_MEMBERSHIP, CGROUP_ROOT);
    return MIN(total, allowed);
}

void settings_init(struct settings *settings)
{
    uint64_t memory = host_memory();
    *settings = (struct settings){
        .start.devices.each = {"auto"},
        .start.health = {.timeout = 60 * SECOND, .check_interval = 5 * SECOND},
        .start.loops = MIN(MAX(DEFAULT_LOOPS(cores_available()), 1), MOST_DEFAULT_LOOPS),
    };
    settings->limits = (struct limits){
        .host_memory = memory / 100 * 60,
        .max_indexes = 1024,
        .max_uploads = 256,
        .max_client_uploads = 16,
        .max_connections = 16384,
        .max_frame = 16 * MIB,
        .max_queue = MIN(memory / 8, 4 * GIB),
        .max_client_queue = 64 * MIB,
        .max_work = 16 * GIB,
        .max_client_work = GIB,
        .hello_timeout = 10 * SECOND,
        .stall_timeout = 60 * SECOND,
        .idle_timeout = 3600 * SECOND,
        .drain_timeout = 30 * SECOND,
        .slow_request = SECOND,
    };
}

const char *setting_name(enum setting setting)
{
    return table[setting].name;
}

bool setting_is_switch(enum setting setting)
{
    return table[setting].kind == SWITCH;
}

/* A relative path starts at the folder of `file`, if that is not NULL. */
static bool set_path(char *to, size_t size, const char *path, const char *file, struct error *error)
{
    const char *slash = file != NULL && path[0] != '/' ? strrchr(file, '/') : NULL;
    int folder = slash != NULL ? (int)(slash + 1 - file) : 0;
    memset(to, 0, size); /* so that equal settings are equal bytes */
    if (path[0] == '\0')
        return FAIL(error, ERROR_INVALID, "it is empty");
    if (path[0] == '~')
        return FAIL(error, ERROR_INVALID, "~ is not expanded: write the path in full");
    return (size_t)snprintf(to, size, "%.*s%s", folder, folder > 0 ? file : "", path) < size ||
           FAIL(error, ERROR_INVALID, "it is too long");
}

static bool set_address(char *to, const char *text, const char *file, struct error *error)
{
    size_t prefix = strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0 ? strlen(UNIX_PREFIX) : 0;
    memcpy(to, text, prefix);
    if (!set_path(to + prefix, ADDRESS_SIZE - prefix, text + prefix, prefix ? file : NULL, error))
        return false;
    struct address address;
    const char *problem = address_parse(&address, to);
    return problem == NULL || FAIL(error, ERROR_INVALID, "%s", problem);
}

static bool add_address(struct settings *settings, const char *text, const char *file,
                        struct error *error)
{
    struct addresses *listen = &settings->start.listen;
    if (listen->count == MAX_ADDRESSES)
        return FAIL(error, ERROR_INVALID, "at most %d addresses may be given", MAX_ADDRESSES);
    settings->listen_origins[listen->count] = settings->origins[SETTING_LISTEN];
    return set_address(listen->each[listen->count++], text, file, error);
}

/* The first takes the default's place. */
static bool add_device(struct device_choices *devices, bool is_first, const char *text,
                       struct error *error)
{
    unsigned nth = is_first ? 0 : device_choice_count(devices);
    if (nth == MAX_DEVICES)
        return FAIL(error, ERROR_INVALID, "at most %d devices may be given", MAX_DEVICES);
    if (!device_choice_is_valid(text))
        return FAIL(error, ERROR_INVALID, "expected auto, gpu, cpu or a number");
    memset(devices->each[nth], 0, sizeof *devices->each);
    return set_path(devices->each[nth], sizeof *devices->each, text, NULL, error);
}

bool settings_set(struct settings *settings, enum setting setting, const char *value, int origin,
                  struct error *error)
{
    const struct row *row = &table[setting];
    void *member = (char *)settings + row->offset;
    const char *file = origin != FROM_OPTION ? settings->file : NULL;
    bool is_first = !settings_have(settings, setting);
    settings->origins[setting] = origin;
    switch (row->kind) {
    case ADDRESSES:
        return add_address(settings, value, file, error);
    case TCP_ADDRESS:
        if (strncmp(value, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
            return FAIL(error, ERROR_INVALID, "expected HOST:PORT");
        return set_address(member, value, NULL, error);
    case PATH:
        return set_path(member, row->size, value, file, error);
    case DEVICES:
        return add_device(member, is_first, value, error);
    case NUMBER:
        return parse_number(value, row->least, row->most, member, error);
    case SECONDS:
        return parse_seconds(value, member, error);
    case SWITCH:
        return parse_switch(value, member, error);
    default:
        return parse_role(value, member, error);
    }
}

bool settings_blame(const struct settings *settings, enum setting setting, struct error *error)
{
    return settings_blame_at(settings, setting, settings->origins[setting], error);
}

bool settings_blame_at(const struct settings *settings, enum setting setting, int origin,
                       struct error *error)
{
    if (origin > 0)
        error_wrap(error, "%s:%d: %s", settings->file, origin, table[setting].name);
    else
        error_wrap(error, "--%s", table[setting].name);
    return false;
}

void settings_compare(const struct settings *running, const struct settings *read)
{
    for (const struct row *row = table; row < table + SETTING_COUNT; row++) {
        const char *old = (const char *)running + row->offset;
        if (row->offset < sizeof running->start &&
            memcmp(old, (const char *)read + row->offset, row->size) != 0)
            log_warning("the new value of %s takes a restart", row->name);
    }
}

const char options_help[] =
    "Usage: knnd [OPTION]...\n"
    "Answer exact nearest-neighbour queries from point sets held on a GPU.\n"
    "\n"
    "  --config FILE            read settings from an INI file; options override it\n"
    "  --check-config           check the settings, tokens and certificates, and exit\n"
    "  --list-devices           list the OpenCL devices, and exit\n"
    "  --self-test              check each device's answers by a scan, and exit\n"
    "  --help, --version\n"
    "\n"
    "Serving:\n"
    "  --listen ADDRESS         HOST:PORT or unix:PATH; may be repeated; port 0 picks\n"
    "                           a free one (" WIRE_DEFAULT_ADDRESS ")\n"
    "  --http HOST:PORT         serve /metrics, /livez and /readyz\n"
    "  --data-dir DIR           keep indexes there across restarts (a folder for the\n"
    "                           first port or socket, in ~/.local/state/knnd)\n"
    "  --in-memory              store no index; the default with port 0\n"
    "  --device DEVICE          auto, gpu, cpu, or a number from --list-devices (auto);\n"
    "                           may be repeated\n"
    "  --device-timeout SECONDS a device without progress has hung (60)\n"
    "  --device-check SECONDS   how often to check an idle device (5)\n"
    "  --loops N                threads for connections (3 for every 8 cores)\n"
    "  --busy-poll MICROSECONDS how long a thread looks for work before it sleeps\n"
    "                           (200 with a GPU and 8 cores or more, else 0)\n"
    "  --no-coalesce            give every request a batch of its own\n"
    "\n"
    "Security:\n"
    "  --tls-certificate FILE   speak only TLS over TCP\n"
    "  --tls-key FILE           that certificate's key\n"
    "  --tls-client-ca FILE     demand client certificates from these authorities\n"
    "  --query-token-file FILE  tokens that allow queries\n"
    "  --admin-token-file FILE  tokens that also allow loads and drops\n"
    "  --anonymous ROLE         none, query or admin: for clients without a token\n"
    "                           (none with a token file; else admin, for only this\n"
    "                           user, root and the group knnd-users)\n"
    "\n"
    "Limits:\n"
    "  --device-memory BYTES    for indexes, on each device (85%, or 25% if shared\n"
    "                           with the host); larger ones are split or streamed\n"
    "  --host-memory BYTES      for indexes, uploads and builds (60%)\n"
    "  --max-indexes N          (1024)\n"
    "  --max-uploads N          open at once (256)\n"
    "  --max-client-uploads N   the same, on one connection (16)\n"
    "  --max-connections N      (16384)\n"
    "  --max-frame BYTES        the longest request (16M)\n"
    "  --max-queue BYTES        open requests and unread replies (1/8 of memory, to 4G)\n"
    "  --max-client-queue BYTES the same, on one connection (64M; x4 if streamed)\n"
    "  --max-work N             open queries x k (16G)\n"
    "  --max-client-work N      the same, on one connection (1G)\n"
    "  --hello-timeout SECONDS  for a client's handshake and greeting (10)\n"
    "  --stall-timeout SECONDS  for it to finish a frame, or read a reply (60)\n"
    "  --idle-timeout SECONDS   for its next request (3600)\n"
    "  --drain-timeout SECONDS  for open requests, after SIGTERM (30)\n"
    "  --slow-request SECONDS   log queries that take longer (1)\n"
    "\n"
    "BYTES and N may end in K, M, G or T, which are powers of 1024. 0 SECONDS is\n"
    "never. SIGHUP reads security and limits again.\n";

/* What flags_next() returns, beyond any letter. */
enum {
    FIRST_ACTION = 256,
    FIRST_SETTING = 512,
    CONFIG = FIRST_SETTING - 1,
};

static const struct option others[] = {
    {"config", required_argument, NULL, CONFIG},
    {"check-config", no_argument, NULL, FIRST_ACTION + ACTION_CHECK_CONFIG},
    {"list-devices", no_argument, NULL, FIRST_ACTION + ACTION_LIST_DEVICES},
    {"self-test", no_argument, NULL, FIRST_ACTION + ACTION_SELF_TEST},
    {"help", no_argument, NULL, FIRST_ACTION + ACTION_HELP},
    {"version", no_argument, NULL, FIRST_ACTION + ACTION_VERSION},
    {0},
};

static bool apply(struct options *options, int option, const char *value, struct error *error)
{
    if (option == CONFIG) {
        options->settings.file = value;
        return true;
    }
    if (option < FIRST_SETTING) {
        options->action = option == 'h' ? ACTION_HELP : (enum action)(option - FIRST_ACTION);
        return true;
    }
    enum setting setting = (enum setting)(option - FIRST_SETTING);
    if (settings_set(&options->settings, setting, value ? value : "yes", FROM_OPTION, error))
        return true;
    error_wrap(error, "--%s %s", setting_name(setting), value);
    return false;
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    struct option known[SETTING_COUNT + sizeof others / sizeof *others];
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        known[setting] = (struct option){
            setting_name(setting), setting_is_switch(setting) ? no_argument : required_argument,
            NULL, FIRST_SETTING + (int)setting};
    memcpy(known + SETTING_COUNT, others, sizeof others);

    options->action = ACTION_SERVE;
    settings_init(&options->settings);
    for (int option; (option = flags_next(argc, argv, ":h", known, error)) != FLAGS_END;) {
        if (option == FLAGS_FAILED || !apply(options, option, optarg, error))
            return false;
    }
    return optind == argc || FAIL(error, ERROR_INVALID, "unexpected argument '%s'", argv[optind]);
}
