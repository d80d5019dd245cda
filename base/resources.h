/* What the host gives this process: cores, memory and file descriptors. */
#ifndef BASE_RESOURCES_H
#define BASE_RESOURCES_H

#include <stddef.h>
#include <stdint.h>

#define HUGE_PAGE ((size_t)2 << 20)

#define CGROUP_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_ROOT "/sys/fs/cgroup"

/* The least limit of the control groups that the file `membership` names, and of those above them,
 * in the hierarchies under `root`. It is UINT64_MAX if there is none, or none can be read. libuv
 * 1.44 knows no CPU quota, and reads memory only at the root of a version 1 hierarchy, so it misses
 * systemd's MemoryMax. */
uint64_t cgroup_memory_limit(const char *membership, const char *root); /* in bytes */
uint64_t cgroup_cpu_limit(const char *membership, const char *root);    /* in cores, rounded up */

/* How many cores this process can keep busy: those that it may run on, within the CPU quota that
 * its control groups had at the first call. */
unsigned cores_available(void);

/* Fills any closed standard stream, and raises the limit on open files. It is for the start of a
 * program, and never for the library, which leaves its process alone. */
void descriptors_prepare(void);

/* Returns memory to free() that starts on a page, and is in huge pages if it is large; or NULL. */
void *pages_allocate(size_t size);

/* Faults in fresh memory that is about to be filled, on many cores, as one is slow to clear it. */
void pages_populate(void *memory, size_t size);

/* As realloc(), but in huge pages if it is large. */
void *pages_resize(void *memory, size_t size);

#endif
