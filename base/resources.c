#include "base/resources.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/pool.h"

/* ---- Control groups ---- */

/* Reads the limit of one group, which is 0 if it has none. */
typedef uint64_t limit_reader(const char *folder, bool is_version_2);

/* Reads word `nth` of a file, from 0. It is 0 for "max", for -1, and if there is no such word. */
static uint64_t read_number(const char *folder, const char *name, unsigned nth)
{
    char path[PATH_MAX + NAME_MAX], words[2][32] = {"", ""};
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return 0;
    int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    return count > 0 && words[nth][0] != '-' ? strtoull(words[nth], NULL, 10) : 0;
}

static uint64_t read_memory(const char *folder, bool is_version_2)
{
    return read_number(folder, is_version_2 ? "memory.max" : "memory.limit_in_bytes", 0);
}

static uint64_t read_cores(const char *folder, bool is_version_2)
{
    uint64_t quota = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period = is_version_2 ? read_number(folder, "cpu.max", 1)
                                   : read_number(folder, "cpu.cfs_period_us", 0);
    return period > 0 ? howmany(quota, period) : 0;
}

static bool is_among(const char *controller, char *controllers)
{
    for (const char *each; (each = strsep(&controllers, ",")) != NULL;) {
        if (strcmp(each, controller) == 0)
            return true;
    }
    return false;
}

/* A line of the membership is NUMBER:CONTROLLERS:GROUP. Version 2 names no controller. */
static uint64_t limit_of(char *line, const char *root, const char *controller, limit_reader *read)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":"), *group = strsep(&line, "\n");
    if (group == NULL)
        return UINT64_MAX;
    bool is_version_2 = *controllers == '\0';
    if (!is_version_2 && !is_among(controller, controllers))
        return UINT64_MAX;

    /* The search climbs past folders that are missing: a container may see only the top of its
     * path. */
    uint64_t least = UINT64_MAX;
    for (char *end = strchr(group, '\0'); end != NULL; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s/%s%s", root, is_version_2 ? "" : controller, group);
        uint64_t limit = read(folder, is_version_2);
        least = limit > 0 ? MIN(least, limit) : least;
    }
    return least;
}

static uint64_t least_limit(const char *membership, const char *root, const char *controller,
                            limit_reader *read)
{
    uint64_t least = UINT64_MAX;
    FILE *file = fopen(membership, "re");
    if (file == NULL)
        return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file) != NULL;) {
        uint64_t limit = limit_of(line, root, controller, read);
        least = MIN(least, limit);
    }
    fclose(file);
    return least;
}

uint64_t cgroup_memory_limit(const char *membership, const char *root)
{
    return least_limit(membership, root, "memory", read_memory);
}

uint64_t cgroup_cpu_limit(const char *membership, const char *root)
{
    return least_limit(membership, root, "cpu", read_cores);
}

/* ---- Cores ---- */

static uint64_t quota;

static void read_quota(void)
{
    quota = cgroup_cpu_limit(CGROUP_MEMBERSHIP, CGROUP_ROOT);
}

unsigned cores_available(void)
{
    /* An event loop may ask, and must not wait for files each time. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_quota);
    cpu_set_t cores;
    unsigned allowed =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
    return (unsigned)MIN(allowed, quota);
}

/* ---- Memory and descriptors ---- */

#define PAGE ((size_t)4096)

void *pages_allocate(size_t size)
{
    void *pages;
    if (posix_memalign(&pages, size < HUGE_PAGE ? PAGE : HUGE_PAGE, size) != 0)
        return NULL;
    if (size >= HUGE_PAGE)
        madvise(pages, size, MADV_HUGEPAGE); /* mere advice if refused */
    return pages;
}

static bool touch_huge_page(const void *memory, size_t nth, void *scratch, struct error *error)
{
    (void)scratch, (void)error;
    for (size_t at = 0; at < HUGE_PAGE; at += PAGE)
        ((volatile char *)memory)[nth * HUGE_PAGE + at] = 0;
    return true;
}

void pages_populate(void *memory, size_t size)
{
    const struct parallel_loop pages = {touch_huge_page, memory, size / HUGE_PAGE, 1, NULL};
    if (pages.steps > 1)
        parallel_for(&pages, cores_available(), &(struct error){0}); /* the fill does the rest */
}

void *pages_resize(void *memory, size_t size)
{
    char *resized = realloc(memory, size);
    /* The advice covers malloc's whole mapping, which could not move again if it were split. */
    size_t head = (uintptr_t)resized % PAGE;
    if (resized != NULL && size >= HUGE_PAGE)
        madvise(resized - head, head + malloc_usable_size(resized), MADV_HUGEPAGE);
    return resized;
}

void descriptors_prepare(void)
{
    /* Otherwise a socket would take the number of a closed standard stream. Its use still fails. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
    /* Every connection takes one, and the usual soft limit is only 1,024. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}
