#ifndef PROTO_UTIL_CORES_H
#define PROTO_UTIL_CORES_H

#include <sched.h>

/* How many cores this process may run on. */
static inline unsigned cores_available(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
}

#endif
