/* The limits of a process's control groups. libuv 1.44 knows no CPU quota, and reads memory only at
 * the root of a version 1 hierarchy, so it misses systemd's MemoryMax.
 *
 * Each is the least limit of the groups that the file `membership` names, and of those above them,
 * in the hierarchies under `root`. It is UINT64_MAX if there is none, or none can be read. */
#ifndef BASE_CGROUP_H
#define BASE_CGROUP_H

#include <stdint.h>

#define CGROUP_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_ROOT "/sys/fs/cgroup"

/* In bytes. */
uint64_t cgroup_memory_limit(const char *membership, const char *root);

/* In cores, rounded up. */
uint64_t cgroup_cpu_limit(const char *membership, const char *root);

#endif
