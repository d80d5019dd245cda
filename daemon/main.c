#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/resources.h"
#include "daemon/engine/device_list.h"
#include "daemon/engine/selftest/test_case.h"
#include "daemon/engine/selftest/trial.h"
#include "daemon/engine/selftest/verifier.h"
#include "daemon/server/settings/settings.h"
#include "daemon/store/store.h"

#define EXIT_USAGE 2

/* Longer than a quick search, or a local client's next request. It takes cores to spare. */
#define DEFAULT_BUSY_POLL (200 * MICROSECOND)
#define BUSY_POLL_CORES 8

struct daemon {
    struct settings options;  /* the command line alone */
    struct settings settings; /* with the file's, as of the start */
    struct runtime_config config;
    struct store *store;
    struct device_list devices;
};

static bool list_devices(struct error *error)
{
    struct device_info found[MAX_LISTED_DEVICES];
    unsigned count = device_enumerate(found, error);
    for (unsigned i = 0; i < count; i++)
        printf("%u  %s  %s  (%s; %" PRIu64 " MiB; %s)\n", i, found[i].gpu ? "gpu" : "cpu",
               found[i].name, found[i].platform_name, found[i].memory >> 20,
               found[i].has_f64 ? "f32 and f64" : "f32 only");
    return count > 0;
}

/* PoCL starts a thread, and reports a compute unit, for each of the host's cores. Version 3.1
 * knows only the old name of its limit. */
static void limit_pocl_threads(void)
{
    const char *old_name = "POCL_MAX_PTHREAD_COUNT", *new_name = "POCL_CPU_MAX_CU_COUNT";
    unsigned cores = cores_available();
    if (cores >= sysconf(_SC_NPROCESSORS_ONLN) || getenv(old_name) != NULL ||
        getenv(new_name) != NULL)
        return;
    char count[16];
    snprintf(count, sizeof count, "%u", cores);
    setenv(old_name, count, true);
    setenv(new_name, count, true);
}

/* Sets up the environment, signals and malloc. It must come before any driver is loaded. */
static void tune_process(void)
{
    limit_pocl_threads();

    /* A closed socket and a file too large are errors like any other. SIGHUP is for later. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, SIG_IGN);

    /* Reuse the memory of frames: faulting in fresh pages costs more than copying into them. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

static bool fits_devices(const struct settings *settings, const struct device_list *devices,
                         struct error *error)
{
    const struct device_info *info = &devices->devices[0]->info;
    for (unsigned i = 1; i < devices->count; i++)
        info = devices->devices[i]->info.memory > info->memory ? &devices->devices[i]->info : info;
    if (settings->limits.device_memory <= info->memory)
        return true;
    error_set(error, ERROR_INVALID, "that is more than the %" PRIu64 " bytes of %s", info->memory,
              info->name);
    return settings_blame(settings, SETTING(limits.device_memory), error);
}

static bool read_config_again(void *context, struct runtime_config *config, struct error *error)
{
    const struct daemon *daemon = context;
    struct settings settings = daemon->options;
    if (!settings_read_file(&settings, error) || !fits_devices(&settings, &daemon->devices, error))
        return false;
    settings_compare(&daemon->settings, &settings);
    return runtime_config_load(&settings, config, error);
}

static bool open_default_store(struct daemon *daemon, const char *address, struct error *error)
{
    char path[PATH_MAX];
    if (store_default_path(path, address, error))
        daemon->store = store_open(path, error);
    return daemon->store != NULL ||
           FAIL_IN(error,
                   "nowhere to keep indexes (give --data-dir DIR, or --in-memory to store none)");
}

/* The default folder is named for an address, so it is opened only once that is bound. */
static bool choose_store(void *context, const char *address, struct store **store,
                         struct error *error)
{
    struct daemon *daemon = context;
    bool is_default = daemon->store == NULL && !daemon->settings.start.in_memory && address != NULL;
    if (is_default && !open_default_store(daemon, address, error))
        return false;
    *store = daemon->store;
    if (*store != NULL)
        log_line("keeping indexes in %s", store_path(*store));
    else
        log_line("keeping indexes in memory only: they end with the daemon");
    return true;
}

static uint64_t busy_poll(const struct settings *settings, bool gpu)
{
    if (settings_have(settings, SETTING(start.busy_poll)))
        return settings->start.busy_poll * MICROSECOND;
    return gpu && cores_available() >= BUSY_POLL_CORES ? DEFAULT_BUSY_POLL : 0;
}

static bool serve(struct daemon *daemon, struct error *error)
{
    const struct settings *settings = &daemon->settings;
    if (!fits_devices(settings, &daemon->devices, error) || !run_clock_start(error))
        return false;
    struct scan_verifier verifier;
    verifier_init(&verifier, settings->start.health.timeout);
    struct engine *engine = engine_create(&daemon->devices, &verifier.verifier, error);
    if (engine == NULL)
        return false;
    const struct core_options options = {
        .loops = (unsigned)settings->start.loops,
        .busy_poll = busy_poll(settings, engine_has_gpu(engine)),
        .coalesce = !settings->start.no_coalesce,
        .health = settings->start.health,
    };
    struct core *core = core_create(engine, daemon->store, run_clock_now, &options, error);
    const struct server_options server = {
        .listen = &settings->start.listen,
        .http = settings_have(settings, SETTING(start.http)) ? settings->start.http : NULL,
        .open_store = choose_store,
        .read_config = read_config_again,
        .context = daemon,
    };
    bool ok = core != NULL && server_run(core, &server, &daemon->config, error);
    core_destroy(core);
    engine->destroy(engine);
    verifier_clear(&verifier);
    return ok;
}

static bool open_devices(struct daemon *daemon, struct error *error)
{
    const struct device_choices *given = &daemon->settings.start.devices;
    const char *choices[MAX_DEVICES];
    for (size_t i = 0; i < MAX_DEVICES; i++)
        choices[i] = given->each[i];
    tune_process();
    return device_list_open(&daemon->devices, choices, device_choice_count(given),
                            getenv("KNND_TEST_PATH"), error);
}

static bool test_devices(const struct device_list *devices, struct error *error)
{
    bool ok = true;
    for (unsigned i = 0; i < devices->count; i++) {
        struct error failure;
        if (!self_test(devices->devices[i], devices->strategies[i].backend, &failure)) {
            *error = failure;
            ok = false;
        }
    }
    return ok;
}

/* Opens --data-dir. That comes before the devices, which take long to open. */
static bool open_data_dir(struct daemon *daemon, struct error *error)
{
    return !settings_have(&daemon->settings, SETTING(start.data_dir)) ||
           (daemon->store = store_open(daemon->settings.start.data_dir, error)) != NULL;
}

static bool act(struct daemon *daemon, struct error *error)
{
    switch (daemon->options.action) {
    case ACTION_HELP:
        settings_print_help();
        return true;
    case ACTION_VERSION:
        puts("knnd " KNND_VERSION);
        return true;
    case ACTION_LIST_DEVICES:
        return list_devices(error);
    case ACTION_CHECK_CONFIG:
        puts("the configuration is valid");
        return true;
    case ACTION_SELF_TEST:
        return open_devices(daemon, error) && test_devices(&daemon->devices, error);
    default:
        return open_data_dir(daemon, error) && open_devices(daemon, error) && serve(daemon, error);
    }
}

/* Reads as much as the action needs. */
static bool configure(struct daemon *daemon, struct error *error)
{
    enum action action = daemon->options.action;
    struct settings *settings = &daemon->settings;
    *settings = daemon->options;
    if (action == ACTION_SELF_TEST)
        return settings_read_file(settings, error);
    return (action != ACTION_SERVE && action != ACTION_CHECK_CONFIG) ||
           (settings_read_file(settings, error) &&
            runtime_config_load(settings, &daemon->config, error) &&
            runtime_config_check_addresses(settings, &daemon->config, error));
}

int main(int argc, char **argv)
{
    static struct daemon daemon;
    struct error error;
    descriptors_prepare();
    log_init();
    if (argc == 2 && strcmp(argv[1], SUBPROCESS_ARGUMENT) == 0)
        subprocess_main();
    if (!settings_parse(&daemon.options, argc, argv, &error)) {
        log_error("%s (try knnd --help)", error.message);
        return EXIT_USAGE;
    }
    int status = !configure(&daemon, &error) ? EXIT_USAGE
                 : !act(&daemon, &error)     ? EXIT_FAILURE
                                             : EXIT_SUCCESS;
    if (status != EXIT_SUCCESS)
        log_error("%s", error.message);
    device_list_close(&daemon.devices);
    store_close(daemon.store);
    runtime_config_clear(&daemon.config);
    return status;
}
