#include "daemon/server/settings/settings.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/resources.h"
#include "daemon/engine/opencl/device.h"
#include "proto/address.h"
#include "proto/wire.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* The other cores are for the device workers, and for clients on the same host. */
#define DEFAULT_LOOPS(cores) ((cores)*3 / 8)
#define MAX_DEFAULT_LOOPS 16

/* ---- Types ---- */

/* The file that a value is from, or NULL for an option. */
static const char *source_file(const struct option_arg *arg)
{
    const struct settings *settings = arg->target;
    return arg->word == NULL ? settings->file : NULL;
}

/* A relative path starts at the folder of `file`, if that is not NULL. */
static const char *copy_path(char *to, size_t size, const char *path, const char *file)
{
    const char *slash = file != NULL && path[0] != '/' ? strrchr(file, '/') : NULL;
    int folder = slash != NULL ? (int)(slash + 1 - file) : 0;
    memset(to, 0, size); /* so that equal settings are equal bytes */
    if (path[0] == '\0')
        return "it is empty";
    if (path[0] == '~')
        return "~ is not expanded: write the path in full";
    int length = snprintf(to, size, "%.*s%s", folder, folder > 0 ? file : "", path);
    return (size_t)length < size ? NULL : "it is too long";
}

static const char *copy_address(char *to, const char *text, const char *file)
{
    size_t prefix = strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0 ? strlen(UNIX_PREFIX) : 0;
    memcpy(to, text, prefix);
    const char *problem =
        copy_path(to + prefix, ADDRESS_SIZE - prefix, text + prefix, prefix > 0 ? file : NULL);
    struct address address;
    return problem != NULL ? problem : address_parse(&address, to);
}

/* Any name passes: opening the file says what is wrong with it. */
static const char *parse_config(struct option_arg *arg)
{
    *(const char **)arg->field = arg->text;
    return NULL;
}

static const char *parse_path(struct option_arg *arg)
{
    return copy_path(arg->field, arg->spec->size, arg->text, source_file(arg));
}

static const char *parse_listen(struct option_arg *arg)
{
    struct listen_addresses *listen = arg->field;
    if (listen->count == MAX_ADDRESSES)
        return option_problem(arg, "at most %d addresses may be given", MAX_ADDRESSES);
    return copy_address(listen->each[listen->count++], arg->text, source_file(arg));
}

static const char *parse_tcp_address(struct option_arg *arg)
{
    if (strncmp(arg->text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return "expected HOST:PORT";
    return copy_address(arg->field, arg->text, NULL);
}

/* The first device takes the default's place. */
static const char *parse_device(struct option_arg *arg)
{
    struct device_choices *devices = arg->field;
    unsigned nth = settings_have(arg->target, arg->spec->offset) ? device_choice_count(devices) : 0;
    if (nth == MAX_DEVICES)
        return option_problem(arg, "at most %d devices may be given", MAX_DEVICES);
    if (!device_choice_is_valid(arg->text))
        return "expected auto, gpu, cpu or a number";
    return copy_path(devices->each[nth], sizeof *devices->each, arg->text, NULL);
}

static const char *const roles[] = {
    [ROLE_NONE] = "none", [ROLE_QUERY] = "query", [ROLE_ADMIN] = "admin"};

static const struct option_type config_value = {.parse = parse_config};
static const struct option_type path_value = {.parse = parse_path};
static const struct option_type listen_value = {.parse = parse_listen};
static const struct option_type tcp_address_value = {.parse = parse_tcp_address};
static const struct option_type device_value = {.parse = parse_device,
                                                .suggestions = "auto gpu cpu"};
static const struct option_type role_value = {OPTION_CHOICES(roles), .ignores_case = true};

/* ---- The table ---- */

#define AT(member) OPTION_FIELD(struct settings, member)
#define ACTION(value) NULL, &option_constant, AT(action), .constant = (value)
#define SIZE(member, least, most) &option_size, AT(member), .min = (least), .max = (most)

/* clang-format off */

/* Each row after the first section is also a key of the file, without its dashes. */
static const struct option_spec options[] = {
    {.help = "Usage: knnd [OPTION]...\n"
             "Answer exact nearest-neighbour queries from point sets held on a GPU.\n"},
    {"--config", "FILE", &config_value, AT(file),
     .help = "read settings from an INI file; options override it"},
    {"--check-config", ACTION(ACTION_CHECK_CONFIG),
     .help = "check the settings, tokens and certificates, and exit"},
    {"--list-devices", ACTION(ACTION_LIST_DEVICES), .help = "list the OpenCL devices, and exit"},
    {"--self-test", ACTION(ACTION_SELF_TEST),
     .help = "check each device's answers by a scan, and exit"},
    {"--help", ACTION(ACTION_HELP), .help = "list the options", .letter = "-h", .joins_next = true},
    {"--version", ACTION(ACTION_VERSION), .help = "print the version", .joins_next = true},

    {.help = "Serving:"},
    {"--listen", "ADDRESS", &listen_value, AT(start.listen), .repeats = EVERY_COMMAND,
     .help = "HOST:PORT or unix:PATH; may be repeated; port 0 picks\n"
             "a free one (" WIRE_DEFAULT_ADDRESS ")"},
    {"--http", "HOST:PORT", &tcp_address_value, AT(start.http),
     .help = "serve /metrics, /livez and /readyz"},
    {"--data-dir", "DIR", &path_value, AT(start.data_dir),
     .help = "keep indexes there across restarts (a folder for the\n"
             "first port or socket, in ~/.local/state/knnd)"},
    {"--in-memory", NULL, &option_flag, AT(start.in_memory),
     .help = "store no index; the default with port 0"},
    {"--device", "DEVICE", &device_value, AT(start.devices), .repeats = EVERY_COMMAND,
     .help = "auto, gpu, cpu, or a number from --list-devices (auto);\n"
             "may be repeated"},
    {"--device-timeout", "SECONDS", &option_duration, AT(start.health.timeout),
     .help = "a device without progress has hung (60)"},
    {"--device-check", "SECONDS", &option_duration, AT(start.health.check_interval),
     .help = "how often to check an idle device (5)"},
    {"--loops", "N", SIZE(start.loops, 1, MAX_LOOPS),
     .help = "threads for connections (3 for every 8 cores)"},
    {"--busy-poll", "MICROSECONDS", SIZE(start.busy_poll, 0, 1000000),
     .help = "how long a thread looks for work before it sleeps\n"
             "(200 with a GPU and 8 cores or more, else 0)"},
    {"--no-coalesce", NULL, &option_flag, AT(start.no_coalesce),
     .help = "give every request a batch of its own"},

    {.help = "Security:"},
    {"--tls-certificate", "FILE", &path_value, AT(tls_certificate),
     .help = "speak only TLS over TCP"},
    {"--tls-key", "FILE", &path_value, AT(tls_key), .help = "that certificate's key"},
    {"--tls-client-ca", "FILE", &path_value, AT(tls_client_ca),
     .help = "demand client certificates from these authorities"},
    {"--query-token-file", "FILE", &path_value, AT(query_token_file),
     .help = "tokens that allow queries"},
    {"--admin-token-file", "FILE", &path_value, AT(admin_token_file),
     .help = "tokens that also allow loads and drops"},
    {"--anonymous", "ROLE", &role_value, AT(anonymous),
     .help = "none, query or admin: for clients without a token\n"
             "(none with a token file; else admin, for only this\n"
             "user, root and the group knnd-users)"},

    {.help = "Limits:"},
    {"--device-memory", "BYTES", SIZE(limits.device_memory, 1, INT64_MAX),
     .help = "for indexes, on each device (85%, or 25% if shared\n"
             "with the host); larger ones are split or streamed"},
    {"--host-memory", "BYTES", SIZE(limits.host_memory, 1, INT64_MAX),
     .help = "for indexes, uploads and builds (60%)"},
    {"--max-indexes", "N", SIZE(limits.max_indexes, 1, UINT32_MAX), .help = "(1024)"},
    {"--max-uploads", "N", SIZE(limits.max_uploads, 1, UINT32_MAX), .help = "open at once (256)"},
    {"--max-client-uploads", "N", SIZE(limits.max_client_uploads, 1, 4096),
     .help = "the same, on one connection (16)"},
    {"--max-connections", "N", SIZE(limits.max_connections, 1, INT32_MAX), .help = "(16384)"},
    {"--max-frame", "BYTES", SIZE(limits.max_frame, 128 << 10, 1 << 30),
     .help = "the longest request (16M)"},
    {"--max-queue", "BYTES", SIZE(limits.max_queue, 64 << 10, INT64_MAX),
     .help = "open requests and unread replies (1/8 of memory, to 4G)"},
    {"--max-client-queue", "BYTES", SIZE(limits.max_client_queue, 64 << 10, INT64_MAX),
     .help = "the same, on one connection (64M; x4 if streamed)"},
    {"--max-work", "N", SIZE(limits.max_work, 1, INT64_MAX), .help = "open queries x k (16G)"},
    {"--max-client-work", "N", SIZE(limits.max_client_work, 1, INT64_MAX),
     .help = "the same, on one connection (1G)"},
    {"--hello-timeout", "SECONDS", &option_duration, AT(limits.hello_timeout),
     .help = "for a client's handshake and greeting (10)"},
    {"--stall-timeout", "SECONDS", &option_duration, AT(limits.stall_timeout),
     .help = "for it to finish a frame, or read a reply (60)"},
    {"--idle-timeout", "SECONDS", &option_duration, AT(limits.idle_timeout),
     .help = "for its next request (3600)"},
    {"--drain-timeout", "SECONDS", &option_duration, AT(limits.drain_timeout),
     .help = "for open requests, after SIGTERM (30)"},
    {"--slow-request", "SECONDS", &option_duration, AT(limits.slow_request),
     .help = "log queries that take longer (1)"},
    {0},
};

/* clang-format on */

_Static_assert(sizeof options / sizeof *options <= MAX_OPTIONS, "raise MAX_OPTIONS");

/* The texts have their own line breaks. */
const struct program knnd_program = {.name = "knnd",
                                     .options = options,
                                     .text_column = 27,
                                     .width = INT_MAX,
                                     .gap = 1,
                                     .hides_letters = true};

void settings_print_help(void)
{
    puts(options->help);
    const struct option_spec *heading =
        help_print_section(&knnd_program, options, NULL, EVERY_COMMAND);
    while (!option_ends_table(heading))
        heading = help_print_section(&knnd_program, heading, heading->help, EVERY_COMMAND);
    puts("\nBYTES and N may end in K, M, G or T, which are powers of 1024. 0 SECONDS is\n"
         "never. SIGHUP reads security and limits again.");
}

static const char *key_of(const struct option_spec *row)
{
    return row->name + strlen("--");
}

const struct option_spec *setting_find(const char *key)
{
    for (const struct option_spec *row = options; !option_ends_table(row); row++) {
        if (row->offset >= SETTING(start) && strcasecmp(key_of(row), key) == 0)
            return row;
    }
    return NULL;
}

static const struct option_spec *row_of(size_t setting)
{
    const struct option_spec *row = options;
    for (; row->offset != setting; row++)
        assert(!option_ends_table(row));
    return row;
}

const char *setting_key(size_t setting)
{
    return key_of(row_of(setting));
}

/* ---- Values and their origins ---- */

static uint64_t host_memory(void)
{
    uint64_t total = uv_get_total_memory();
    uint64_t allowed = cgroup_memory_limit(CGROUP_MEMBERSHIP, CGROUP_ROOT);
    return MIN(total, allowed);
}

static void set_defaults(struct settings *settings)
{
    uint64_t memory = host_memory();
    *settings = (struct settings){
        .start.devices.each = {"auto"},
        .start.health = {.timeout = 60 * SECOND, .check_interval = 5 * SECOND},
        .start.loops = MIN(MAX(DEFAULT_LOOPS(cores_available()), 1), MAX_DEFAULT_LOOPS),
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

bool settings_parse(struct settings *settings, int argc, char **argv, struct error *error)
{
    set_defaults(settings);
    struct option_reader reader = {options, settings, .argc = argc, .argv = argv};
    struct option_arg arg;
    const char *operand = NULL;
    for (enum option_event event; (event = option_next(&reader, &arg)) != OPTION_END;) {
        if (event == OPTION_STORED)
            settings_set_origin(settings, arg.spec, FROM_OPTION);
        else if (event != OPTION_OPERAND)
            return option_error(event, &arg, error);
        else if (operand == NULL)
            operand = arg.word;
    }
    return operand == NULL || FAIL(error, ERROR_INVALID, "unexpected argument '%s'", operand);
}

int settings_origin(const struct settings *settings, size_t setting)
{
    return settings->origins[row_of(setting) - options];
}

void settings_set_origin(struct settings *settings, const struct option_spec *row, int origin)
{
    settings->origins[row - options] = origin;
    if (row->type == &listen_value)
        settings->listen_origins[settings->start.listen.count - 1] = origin;
}

bool settings_blame(const struct settings *settings, size_t setting, struct error *error)
{
    return settings_blame_at(settings, setting, settings_origin(settings, setting), error);
}

bool settings_blame_at(const struct settings *settings, size_t setting, int origin,
                       struct error *error)
{
    if (origin > 0)
        return FAIL_IN(error, "%s:%d: %s", settings->file, origin, setting_key(setting));
    return FAIL_IN(error, "--%s", setting_key(setting));
}

void settings_compare(const struct settings *running, const struct settings *read)
{
    for (const struct option_spec *row = options; !option_ends_table(row); row++) {
        bool needs_restart =
            row->offset >= SETTING(start) && row->offset < SETTING(start) + sizeof read->start;
        if (needs_restart && memcmp((const char *)running + row->offset,
                                    (const char *)read + row->offset, row->size) != 0)
            log_warning("the new value of %s takes a restart", key_of(row));
    }
}
