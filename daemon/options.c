#include "daemon/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/engine/device.h"
#include "proto/address.h"
#include "proto/util/clock.h"
#include "proto/util/cores.h"
#include "proto/wire.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

/* The other cores are for the runners, and for clients on the same host. */
#define DEFAULT_LOOPS(cores) ((cores)*3 / 8)
#define MOST_DEFAULT_LOOPS 16
/* Longer than a quick search, or a local client's next request. It takes cores to spare. */
#define DEFAULT_BUSY_POLL (200 * MICROSECOND)
#define BUSY_POLL_CORES 8

const char options_help[] =
    "Usage: knnd [OPTION]...\n"
    "Answer exact nearest-neighbour queries from point sets held on a GPU.\n"
    "\n"
    "  --listen ADDRESS       HOST:PORT or unix:PATH; may be repeated; port 0 picks a\n"
    "                         free one (default: " WIRE_DEFAULT_ADDRESS ")\n"
    "  --device DEVICE        auto, gpu, cpu, or a number from --list-devices\n"
    "                         (default: auto, which is a GPU if there is one)\n"
    "  --device-memory BYTES  what indexes may take of it (default: 85%, or 25% of\n"
    "                         memory that the device shares with the host)\n"
    "  --max-indexes N        how many may be loaded (default: 1024)\n"
    "  --max-frame BYTES      the longest request (default: 16M)\n"
    "  --max-backlog BYTES    stop reading from a client whose open requests and\n"
    "                         unread replies reach this (default: 64M)\n"
    "  --loops N              threads that serve connections (default: 3 for every 8\n"
    "                         cores, from 1 to 16)\n"
    "  --busy-poll MICROS     how long a thread looks for more work before it sleeps\n"
    "                         (default: 200 with a GPU and 8 cores or more, else 0)\n"
    "  --no-coalesce          give every request a batch of its own\n"
    "  --list-devices         list the OpenCL devices, and exit\n"
    "  --self-test            check the device's answers against a plain scan, and exit\n"
    "  --help, --version\n"
    "\n"
    "BYTES may end in K, M, G or T, which are powers of 1024.\n";

enum {
    LISTEN = 256,
    DEVICE,
    DEVICE_MEMORY,
    MAX_INDEXES,
    MAX_FRAME,
    MAX_BACKLOG,
    LOOPS,
    BUSY_POLL,
    NO_COALESCE,
    LIST_DEVICES,
    SELF_TEST,
    VERSION,
};

static const struct option known[] = {
    {"listen", required_argument, NULL, LISTEN},
    {"device", required_argument, NULL, DEVICE},
    {"device-memory", required_argument, NULL, DEVICE_MEMORY},
    {"max-indexes", required_argument, NULL, MAX_INDEXES},
    {"max-frame", required_argument, NULL, MAX_FRAME},
    {"max-backlog", required_argument, NULL, MAX_BACKLOG},
    {"loops", required_argument, NULL, LOOPS},
    {"busy-poll", required_argument, NULL, BUSY_POLL},
    {"no-coalesce", no_argument, NULL, NO_COALESCE},
    {"list-devices", no_argument, NULL, LIST_DEVICES},
    {"self-test", no_argument, NULL, SELF_TEST},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, VERSION},
    {0},
};

static bool parse_size(const char *text, uint64_t least, uint64_t most, uint64_t *size,
                       struct error *error)
{
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    const char *unit = *end != '\0' ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit != NULL ? 10 * (int)(unit - units + 1) : 0;
    if (unit != NULL)
        end += strcmp(end + 1, "iB") == 0 ? 3 : 1;

    if (!isdigit((unsigned char)*text) || *end != '\0')
        return FAIL(error, ERROR_INVALID, "expected a whole number, such as 4096 or 64M");
    if (errno != 0 || number > most >> shift)
        return FAIL(error, ERROR_INVALID, "the most is %" PRIu64, most);
    if (number << shift < least)
        return FAIL(error, ERROR_INVALID, "the least is %" PRIu64, least);
    *size = number << shift;
    return true;
}

static bool parse_size32(const char *text, uint64_t least, uint64_t most, uint32_t *size,
                         struct error *error)
{
    uint64_t wide;
    if (!parse_size(text, least, most, &wide, error))
        return false;
    *size = (uint32_t)wide;
    return true;
}

static bool add_address(struct options *options, const char *text, struct error *error)
{
    struct address address;
    const char *problem = address_parse(&address, text);
    if (problem != NULL)
        return FAIL(error, ERROR_INVALID, "%s", problem);
    if (options->server.address_count == MAX_LISTENERS)
        return FAIL(error, ERROR_INVALID, "at most %d addresses may be given", MAX_LISTENERS);
    options->server.addresses[options->server.address_count++] = text;
    return true;
}

static bool set_device(struct options *options, const char *text, struct error *error)
{
    if (options->device != NULL)
        return FAIL(error, ERROR_INVALID, "a daemon uses one device: start one for each");
    if (!device_choice_is_valid(text))
        return FAIL(error, ERROR_INVALID, "expected auto, gpu, cpu or a number");
    options->device = text;
    return true;
}

static bool set_busy_poll(struct options *options, const char *text, struct error *error)
{
    uint64_t microseconds;
    if (!parse_size(text, 0, SECOND / MICROSECOND, &microseconds, error))
        return false;
    options->service.busy_poll = microseconds * MICROSECOND;
    options->has_busy_poll = true;
    return true;
}

uint64_t options_busy_poll(const struct options *options, bool gpu)
{
    if (options->has_busy_poll)
        return options->service.busy_poll;
    return gpu && cores_available() >= BUSY_POLL_CORES ? DEFAULT_BUSY_POLL : 0;
}

static bool apply(struct options *options, int option, const char *value, struct error *error)
{
    struct service_options *service = &options->service;
    switch (option) {
    case LISTEN:
        return add_address(options, value, error);
    case DEVICE:
        return set_device(options, value, error);
    case DEVICE_MEMORY:
        return parse_size(value, 1, INT64_MAX, &service->device_memory, error);
    case MAX_INDEXES:
        return parse_size32(value, 1, UINT32_MAX, &service->max_indexes, error);
    case MAX_FRAME:
        return parse_size32(value, 128 * KIB, 1024 * MIB, &service->max_frame, error);
    case MAX_BACKLOG:
        return parse_size(value, 64 * KIB, INT64_MAX, &service->max_backlog, error);
    case LOOPS:
        return parse_size32(value, 1, MAX_LOOPS, &options->server.loops, error);
    case BUSY_POLL:
        return set_busy_poll(options, value, error);
    case NO_COALESCE:
        service->coalesce = false;
        return true;
    case LIST_DEVICES:
        options->action = ACTION_LIST_DEVICES;
        return true;
    case SELF_TEST:
        options->action = ACTION_SELF_TEST;
        return true;
    case VERSION:
        options->action = ACTION_VERSION;
        return true;
    default:
        options->action = ACTION_HELP;
        return true;
    }
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    *options = (struct options){
        .server.loops = MIN(MAX(DEFAULT_LOOPS(cores_available()), 1), MOST_DEFAULT_LOOPS),
        .service = {.max_indexes = 1024,
                    .max_frame = 16 * MIB,
                    .max_backlog = 64 * MIB,
                    .coalesce = true},
    };
    for (int option, which = 0; (option = getopt_long(argc, argv, ":h", known, &which)) != -1;) {
        if (option == '?' && optopt >= LISTEN)
            return FAIL(error, ERROR_INVALID, "%s: that option takes no value", argv[optind - 1]);
        if (option == '?' && optopt != 0)
            return FAIL(error, ERROR_INVALID, "unknown option -%c", optopt);
        if (option == '?')
            return FAIL(error, ERROR_INVALID, "unknown option %s", argv[optind - 1]);
        if (option == ':')
            return FAIL(error, ERROR_INVALID, "%s needs a value", argv[optind - 1]);
        if (!apply(options, option, optarg, error)) {
            error_wrap(error, "--%s %s", known[which].name, optarg);
            return false;
        }
    }
    if (optind < argc)
        return FAIL(error, ERROR_INVALID, "unexpected argument '%s'", argv[optind]);
    if (options->server.address_count == 0)
        options->server.addresses[options->server.address_count++] = WIRE_DEFAULT_ADDRESS;
    if (options->device == NULL)
        options->device = "auto";
    return true;
}
