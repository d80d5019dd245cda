#include "daemon/engine/selftest/subprocess.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/engine/opencl/driver_cache.h"

/* An outcome is added to this, which tells it from a driver's own exit(). */
#define FIRST_STATUS 100
#define TICK (10 * MILLISECOND)

/* On its standard input. */
struct request {
    unsigned device;
    struct variant variant;
    uint64_t key; /* which shows that it has found the same device and driver */
};

/* ---- The subprocess ---- */

static enum outcome serve(const struct request *request)
{
    struct device_info found[MAX_LISTED_DEVICES];
    struct error error;
    driver_cache_inherit();
    struct device *device = request->device < device_enumerate(found, &error)
                                ? device_create(&found[request->device], &error)
                                : NULL;
    enum outcome outcome = device != NULL && variant_key(device, &request->variant) == request->key
                               ? variant_try(device, &request->variant, VARIANT_TRIAL, &error)
                               : OUTCOME_NONE;
    if (outcome == OUTCOME_UNFINISHED)
        log_error("%s", error.message);
    device_close(device);
    return outcome;
}

void subprocess_main(void)
{
    struct request request;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool is_whole = read(STDIN_FILENO, &request, sizeof request) == sizeof request;
    /* What a driver does at exit() says nothing of the kernels. */
    _exit(FIRST_STATUS + (int)(is_whole ? serve(&request) : OUTCOME_NONE));
}

/* ---- The daemon ---- */

/* Returns 0 if it could not. */
static pid_t spawn(const struct request *request)
{
    char *const arguments[] = {"knnd", SUBPROCESS_ARGUMENT, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return 0;
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    bool ok = write(ends[1], request, sizeof *request) == sizeof *request &&
              posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO) == 0 &&
              posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    close(ends[1]);
    return ok ? child : 0;
}

static enum outcome outcome_of(int status)
{
    if (WIFEXITED(status)) {
        int outcome = WEXITSTATUS(status) - FIRST_STATUS;
        return outcome >= 0 && outcome < OUTCOMES ? (enum outcome)outcome : OUTCOME_ABORTED;
    }
    switch (WTERMSIG(status)) {
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGFPE:
    case SIGTRAP:
        return OUTCOME_CRASHED;
    case SIGABRT:
        return OUTCOME_ABORTED;
    default:
        return OUTCOME_UNFINISHED;
    }
}

/* Whether any of its threads has a core, or waits for one. */
static bool is_runnable(pid_t child)
{
    char pattern[48];
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/stat", child);
    glob_t threads = {0};
    glob(pattern, GLOB_NOSORT, NULL, &threads);
    bool any = false;
    for (size_t i = 0; !any && i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        char state = '\0';
        if (file != NULL) {
            any = fscanf(file, "%*[^)]) %c", &state) == 1 && state == 'R';
            fclose(file);
        }
    }
    globfree(&threads);
    return any;
}

static uint64_t cpu_time(pid_t child)
{
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(child, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* Its time is what it spends computing or blocked. So neither a busy host, where it has a build's
 * low priority, nor a pause of both processes passes for a hang. */
static enum outcome await(pid_t child, uint64_t timeout)
{
    for (uint64_t blocked = 0; timeout == 0 || blocked + cpu_time(child) < timeout;) {
        int status;
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended != 0)
            return ended == child ? outcome_of(status) : OUTCOME_NONE;
        usleep(TICK / MICROSECOND);
        blocked += is_runnable(child) ? 0 : TICK;
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return OUTCOME_HUNG;
}

enum outcome subprocess_try(struct device *device, const struct variant *variant, uint64_t timeout)
{
    const struct request request = {device->info.number, *variant, variant_key(device, variant)};
    pid_t child = spawn(&request);
    enum outcome outcome = child > 0 ? await(child, timeout) : OUTCOME_NONE;
    /* A disk that filled meanwhile ends PoCL too, and is no fault of the kernel's. */
    bool has_died = outcome == OUTCOME_CRASHED || outcome == OUTCOME_ABORTED;
    return has_died && !driver_cache_has_room(&device->info, &(struct error){0}) ? OUTCOME_NONE
                                                                                 : outcome;
}
