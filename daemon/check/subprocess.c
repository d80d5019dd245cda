#include "daemon/check/subprocess.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/engine/driver_cache.h"
#include "proto/util/clock.h"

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
    struct device_info found[MAX_DEVICES];
    struct error error;
    driver_cache_inherit();
    struct device *device = request->device < device_list(found, &error)
                                ? device_create(&found[request->device], &error)
                                : NULL;
    enum outcome outcome = device != NULL && variant_key(device, &request->variant) == request->key
                               ? variant_try(device, &request->variant, &error)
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
        return outcome >= 0 && outcome < OUTCOMES ? (enum outcome)outcome : OUTCOME_CRASHED;
    }
    int number = WTERMSIG(status);
    bool is_own_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL ||
                        number == SIGFPE || number == SIGABRT || number == SIGTRAP;
    return is_own_fault ? OUTCOME_CRASHED : OUTCOME_UNFINISHED;
}

/* It counts ticks, and reads no clock, so that a pause of both processes is no hang. */
static enum outcome await(pid_t child, uint64_t timeout)
{
    for (uint64_t waited = 0; timeout == 0 || waited < timeout; waited += TICK) {
        int status;
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended != 0)
            return ended == child ? outcome_of(status) : OUTCOME_NONE;
        usleep(TICK / MICROSECOND);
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
    return outcome == OUTCOME_CRASHED && !driver_cache_has_room(&device->info, &(struct error){0})
               ? OUTCOME_NONE
               : outcome;
}
