#include "daemon/settings/options.h"

#include <string.h>

#include "base/flags.h"
#include "proto/wire.h"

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
