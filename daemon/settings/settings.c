#include "daemon/settings/settings.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/resources.h"
#include "daemon/engine/opencl/device.h"
#include "daemon/settings/values.h"
#include "proto/address.h"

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
