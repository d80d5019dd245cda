#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/check/self_test.h"
#include "daemon/options.h"
#include "proto/util/clock.h"
#include "proto/util/descriptors.h"

#define EXIT_USAGE 2

static bool list_devices(struct error *error)
{
    struct device_info found[MAX_DEVICES];
    unsigned count = device_list(found, error);
    for (unsigned i = 0; i < count; i++)
        printf("%u  %s  %s  (%s; %" PRIu64 " MiB; %s)\n", i, found[i].gpu ? "gpu" : "cpu",
               found[i].name, found[i].platform_name, found[i].memory >> 20,
               found[i].has_f64 ? "f32 and f64" : "f32 only");
    return count > 0;
}

static void describe(const struct device_info *info, const struct path *path, const char *choice)
{
    if (!info->gpu && strcmp(choice, "auto") == 0)
        log_warning(
            "NO GPU FOUND: running on the CPU, which gives the same answers far more slowly");
    if (!info->has_denormals)
        log_warning("this device has no float32 denormals: distances under 1e-19 may differ from "
                    "other devices' in their last bits");
    log_line("device: %s (%s), %s walk", info->name, info->platform_name,
             walk_tuning(path->walk)->name);
}

static void tune_process(void)
{
    signal(SIGPIPE, SIG_IGN);

    /* Reuse the memory of frames: faulting in fresh pages costs more than copying into them. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

static bool serve(struct device *device, const struct path *path, const struct options *options,
                  struct error *error)
{
    struct service_options limits = options->service;
    if (limits.device_memory > device->info.memory)
        return FAIL(error, ERROR_INVALID,
                    "--device-memory is more than the %" PRIu64 " bytes of %s", device->info.memory,
                    device->info.name);
    struct engine *engine = engine_create(device, path, error);
    if (engine == NULL)
        return false;
    if (limits.device_memory == 0)
        limits.device_memory = engine->memory;
    limits.busy_poll = options_busy_poll(options, engine->gpu);

    struct service *service = service_create(engine, clock_now, &limits, error);
    bool ok = service != NULL && server_run(service, &options->server, error);
    service_destroy(service);
    engine->destroy(engine);
    return ok;
}

static bool use_device(const struct options *options, struct error *error)
{
    tune_process();
    struct device *device = device_open(options->device, error);
    struct path path;
    bool ok = device != NULL && path_choose(&path, &device->info, getenv("KNND_TEST_PATH"), error);
    if (ok) {
        describe(&device->info, &path, options->device);
        ok = options->action == ACTION_SELF_TEST ? self_test(device, path.walk, error)
                                                 : serve(device, &path, options, error);
    }
    device_close(device);
    return ok;
}

static bool act(const struct options *options, struct error *error)
{
    switch (options->action) {
    case ACTION_HELP:
        fputs(options_help, stdout);
        return true;
    case ACTION_VERSION:
        puts("knnd " KNND_VERSION);
        return true;
    case ACTION_LIST_DEVICES:
        return list_devices(error);
    default:
        return use_device(options, error);
    }
}

int main(int argc, char **argv)
{
    struct options options;
    struct error error;
    descriptors_prepare();
    if (!options_parse(&options, argc, argv, &error)) {
        log_error("%s\nTry knnd --help.", error.message);
        return EXIT_USAGE;
    }
    if (!act(&options, &error)) {
        log_error("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
