#include "base/cores.h"

#include <pthread.h>
#include <sched.h>
#include <sys/param.h>

#include "base/cgroup.h"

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
