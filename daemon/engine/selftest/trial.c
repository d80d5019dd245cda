#include "daemon/engine/selftest/trial.h"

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
#include "daemon/engine/opencl/disk_cache.h"
#include "daemon/engine/selftest/test_case.h"
#include "daemon/index/scan.h"

/* A load waits for the scans, whose time grows with the dimensions. So beyond this many, a trial
 * has one sample, one query of each kind, and only just enough points for a flush. */
#define FEW_DIMENSIONS 32
#define MOST_QUERIES 4

static const enum metric metric_with[NORMS] = {METRIC_EUCLIDEAN, METRIC_MANHATTAN, METRIC_CHEBYSHEV,
                                               METRIC_DOT};

bool trial_on_tree(struct device *device, const struct variant *variant, bool is_warm_up,
                   const uint32_t *ks, struct error *error)
{
    const struct tree_shape *shape = &variant->shape;
    bool is_thorough = !is_warm_up && shape->dimensions <= FEW_DIMENSIONS;
    struct test_case test = {
        .backend = variant->backend,
        .ops = OP_BIT(variant->op),
        .most_columns = 3,
        .rotated = shape->rotated,
        .flat = shape->flat,
        .unflushed = variant->filter == FILTER_NONE,
        .quantised = variant->filter == FILTER_F16,
        .periodic = shape->periodic,
        .metric = metric_with[shape->norm],
        .type = shape->type,
        .dimensions = shape->dimensions,
        .sample = SAMPLE_NOISE,
        .rows = (is_thorough      ? 3
                 : shape->chunked ? 2
                                  : 1) *
                    LEAF +
                101,
        .queries = is_thorough ? MIN(FEW_DIMENSIONS / shape->dimensions, MOST_QUERIES) : 1,
        .ks = ks,
        .seed = TRIAL_SEED,
        .pairs = MAX_QUOTA,
        /* So short that queries stop, and resume. */
        .slice = is_warm_up ? 0 : (uint32_t)(LEAF * tree_row_size(shape)),
        .may_fit_slice = true,
        .chunk_leaves = shape->chunked ? 2 : 0,
        .shares = 1,
        .cache_entries = 2,
    };
    /* A build splits larger segments with other kernels. */
    if (variant->op == OP_BUILD && !is_warm_up)
        test.rows += 1U << SMALL_SEGMENT_BITS;
    if (!test_case_run(device, &test, error))
        return false;
    test.sample = SAMPLE_LATTICE;
    test.seed++;
    test.slice = 0;
    return !is_thorough || test_case_run(device, &test, error);
}

enum outcome variant_try(struct device *device, const struct variant *variant, bool is_warm_up,
                         struct error *error)
{
    if (ops[variant->op]->trial(device, variant, is_warm_up, error))
        return OUTCOME_PASSED;
    if (error->code != ERROR_WRONG_ANSWER)
        return error->code == ERROR_DEVICE ? OUTCOME_UNFINISHED : OUTCOME_NONE;
    log_error("%s gave a wrong answer: %s", device->info.name, error->message);
    return OUTCOME_WRONG;
}

struct variant_name variant_name(const struct variant *variant)
{
    const struct tree_shape *shape = &variant->shape;
    struct variant_name name;
    if (shape->dimensions == 0)
        snprintf(name.text, sizeof name.text, "%s", ops[variant->op]->name);
    else if (!op_has(ops[variant->op], IN_POINTS))
        snprintf(name.text, sizeof name.text, "%s (%s%s)", ops[variant->op]->name,
                 scalar_name(shape->type),
                 shape->periodic ? ", periodic"
                 : shape->flat   ? ", flat"
                                 : "");
    else
        snprintf(name.text, sizeof name.text, "%s (%s, %u dimensions, %s%s%s%s)",
                 ops[variant->op]->name, scalar_name(shape->type), shape->dimensions,
                 metric_name(metric_with[shape->norm]), shape->periodic ? ", periodic" : "",
                 shape->rotated ? ", rotated"
                 : shape->flat  ? ", flat"
                                : "",
                 shape->chunked ? ", in chunks" : "");
    return name;
}

/* An outcome is added to this, which tells it from a driver's own exit(). */
#define FIRST_STATUS 100
#define TICK (10 * MILLISECOND)

/* What the subprocess reads on its standard input. */
struct trial_request {
    unsigned device;
    struct variant variant;
    uint64_t key; /* which shows that it has found the same device and driver */
};

/* ---- The subprocess ---- */

static enum outcome serve(const struct trial_request *request)
{
    struct device_info found[MAX_LISTED_DEVICES];
    struct error error;
    driver_cache_inherit();
    struct device *device = request->device < device_enumerate(found, &error)
                                ? device_create(&found[request->device], &error)
                                : NULL;
    enum outcome outcome = device != NULL && variant_key(device, &request->variant) == request->key
                               ? variant_try(device, &request->variant, false, &error)
                               : OUTCOME_NONE;
    if (outcome == OUTCOME_UNFINISHED)
        log_error("%s", error.message);
    device_close(device);
    return outcome;
}

void subprocess_main(void)
{
    struct trial_request request;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool is_whole = read(STDIN_FILENO, &request, sizeof request) == sizeof request;
    /* What a driver does at exit() says nothing of the kernels. */
    _exit(FIRST_STATUS + (int)(is_whole ? serve(&request) : OUTCOME_NONE));
}

/* ---- The daemon ---- */

/* Returns the child's pid, or 0. */
static pid_t spawn(const struct trial_request *request)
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

/* Whether any of the child's threads has a core, or waits for one. */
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

/* The child's time is what it spends computing or blocked. So neither a busy host, where it has a
 * build's low priority, nor a pause of both processes passes for a hang. */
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
    const struct trial_request request = {device->info.number, *variant,
                                          variant_key(device, variant)};
    pid_t child = spawn(&request);
    enum outcome outcome = child > 0 ? await(child, timeout) : OUTCOME_NONE;
    /* A disk that filled meanwhile ends PoCL too, and is no fault of the kernel's. */
    bool has_died = outcome == OUTCOME_CRASHED || outcome == OUTCOME_ABORTED;
    return has_died && !driver_cache_has_room(&device->info, &(struct error){0}) ? OUTCOME_NONE
                                                                                 : outcome;
}
