/* The memory limit of a process's control groups. libuv 1.44 reads only the root of a version 1
 * hierarchy, and so misses systemd's MemoryMax. */
#ifndef DAEMON_BASE_CGROUP_H
#define DAEMON_BASE_CGROUP_H

#include <stdint.h>

#define CGROUP_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_ROOT "/sys/fs/cgroup"

/* The least limit of the groups that the file `membership` names, and of those above them, in the
 * hierarchies under `root`. UINT64_MAX if there is none, or none can be read. */
uint64_t cgroup_memory_limit(const char *membership, const char *root);

#endif
