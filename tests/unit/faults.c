#include "tests/unit/faults.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

struct faults faults;

static bool fails(const char *function)
{
    if (faults.reason == 0 || (faults.only != NULL && strcmp(faults.only, function) != 0))
        return false;
    int left = --faults.countdown;
    if (left > 0 || (left < 0 && !faults.lasting))
        return false;
    errno = faults.reason;
    return true;
}

static bool interrupted(void)
{
    static _Thread_local bool last;
    errno = EINTR;
    return faults.stutter && (last = !last);
}

static size_t shortened(size_t size)
{
    return faults.stutter ? MIN(size, 77) : size;
}

static bool cannot_exchange(void)
{
    errno = EINVAL;
    return faults.no_exchange;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*, bugprone-macro-parentheses) */
#define WRAP(type, name, parameters, ...)                    \
    type __real_##name parameters, __wrap_##name parameters; \
    type __wrap_##name parameters                            \
    {                                                        \
        __VA_ARGS__;                                         \
    }
#define FAILING(failure, name, parameters, arguments) \
    WRAP(__typeof__(failure), name, parameters,       \
         return fails(#name) ? failure : __real_##name arguments)

typedef const char *path;
typedef struct dirent entry;

FAILING(NULL, malloc, (size_t size), (size))
FAILING(NULL, calloc, (size_t count, size_t size), (count, size))
FAILING(ENOMEM, posix_memalign, (void **to, size_t alignment, size_t size), (to, alignment, size))
FAILING(EAGAIN, pthread_create,
        (pthread_t * id, void *attributes, void *(*run)(void *), void *context),
        (id, attributes, run, context))
FAILING(-1, mkdir, (path name, mode_t mode), (name, mode))
FAILING(-1, chmod, (path name, mode_t mode), (name, mode))
FAILING(-1, fchmod, (int fd, mode_t mode), (fd, mode))
FAILING(-1, flock, (int fd, int how), (fd, how))
FAILING(-1, openat64, (int at, path name, int flags, mode_t mode), (at, name, flags, mode))
FAILING(-1, fstat64, (int fd, struct stat *status), (fd, status))
FAILING(-1, fstatat64, (int at, path name, struct stat *status, int flags),
        (at, name, status, flags))
FAILING(-1, renameat, (int at, path from, int to_at, path to), (at, from, to_at, to))
FAILING(-1, linkat, (int at, path from, int to_at, path to, int flags),
        (at, from, to_at, to, flags))
FAILING(-1, scandirat64,
        (int at, path name, entry ***all, int (*wanted)(const entry *), void *order),
        (at, name, all, wanted, order))

WRAP(int, renameat2, (int at, path from, int to_at, path to, unsigned flags),
     return fails("renameat2") || cannot_exchange() ? -1
                                                    : __real_renameat2(at, from, to_at, to, flags))
WRAP(int, fsync, (int fd), return fails("fsync") || interrupted() ? -1 : __real_fsync(fd))
WRAP(ssize_t, pread64, (int fd, void *bytes, size_t size, off_t at),
     return fails("pread64") || interrupted() ? -1 : __real_pread64(fd, bytes, shortened(size), at))
WRAP(ssize_t, pwrite64, (int fd, const void *bytes, size_t size, off_t at),
     return fails("pwrite64") || interrupted() ? -1
                                               : __real_pwrite64(fd, bytes, shortened(size), at))
/* As on Linux, the descriptor is gone either way. */
WRAP(int, close, (int fd), return __real_close(fd) != 0 || fails("close") ? -1 : 0)
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*, bugprone-macro-parentheses) */
