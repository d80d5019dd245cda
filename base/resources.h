/* The limits of a process's control groups. libuv 1.44 knows no CPU quota, and reads memory only at
 * the root of a version 1 hierarchy, so it misses systemd's MemoryMax.
 *
 * Each is the least limit of the groups that the file `membership` names, and of those above them,
 * in the hierarchies under `root`. It is UINT64_MAX if there is none, or none can be read. */
#ifndef BASE_RESOURCES_H
#define BASE_RESOURCES_H

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define CGROUP_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_ROOT "/sys/fs/cgroup"

/* In bytes. */
uint64_t cgroup_memory_limit(const char *membership, const char *root);

/* In cores, rounded up. */
uint64_t cgroup_cpu_limit(const char *membership, const char *root);

/* How many cores this process can keep busy: those that it may run on, within the CPU quota that
 * its control groups had at the first call. */
unsigned cores_available(void);

/* For the start of a program; never for the library, which leaves its process alone. */

static inline void descriptors_prepare(void)
{
    /* Or a socket would take the number of a closed standard stream. Using one still fails. */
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

#define PAGE ((size_t)4096)
#define HUGE_PAGE ((size_t)2 << 20)

/* Memory to free() that starts on a page, and is in huge ones if it is large; or NULL. */
static inline void *pages_allocate(size_t size)
{
    void *pages;
    if (posix_memalign(&pages, size < HUGE_PAGE ? PAGE : HUGE_PAGE, size) != 0)
        return NULL;
    if (size >= HUGE_PAGE)
        madvise(pages, size, MADV_HUGEPAGE); /* mere advice if refused */
    return pages;
}

#endif
