/* Linked into a copy of the daemon, so that a test can watch, hold or fail its allocations and its
 * calls on files. The linker's --wrap sends our own calls here, and no library's; unlike
 * preloading, that leaves a sanitizer its malloc(). The file that KNND_TEST_HOST names holds the
 * controls; faults.py is their other side. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <microhttpd.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

enum kind {
    FILES = 1,
    MEMORY,
    OPENSSL
};

static struct {
    atomic_int kind;       /* of the calls that count */
    atomic_int countdown;  /* the call that takes it to 0 gets the fault: it fails, or is held */
    atomic_int persistent; /* and so does every later one */
    atomic_int reason;     /* the errno of a file's call */
    atomic_int hold;       /* that call waits while this is set, and then succeeds */
    atomic_int injected;   /* how many calls got it */
    atomic_int journal_length; /* the length of the journal */
    char only[32];             /* unless empty, the one function whose calls count */
    char failed_call[32];      /* the function that got the fault first */
    char root[PATH_MAX];       /* files elsewhere are left alone */
    char journal[1 << 16];
} * controls;

/* For the texts. The test's turns keep threads apart there, but ThreadSanitizer cannot see them. */
static pthread_mutex_t text_lock = PTHREAD_MUTEX_INITIALIZER;

static bool fails(enum kind kind, const char *function)
{
    if (controls->kind != (int)kind ||
        (controls->only[0] != '\0' && strcmp(controls->only, function) != 0))
        return false;
    int left = --controls->countdown;
    if (left > 0 || (left < 0 && !controls->persistent))
        return false;
    if (left == 0) {
        pthread_mutex_lock(&text_lock);
        snprintf(controls->failed_call, sizeof controls->failed_call, "%s", function);
        pthread_mutex_unlock(&text_lock);
    }
    bool is_held = controls->hold;
    controls->injected++;
    while (controls->hold)
        usleep(1000);
    errno = kind == FILES ? controls->reason : ENOMEM;
    return !is_held;
}

static void note(const char *function, const char *subject)
{
    char line[PATH_MAX + 64];
    int size = snprintf(line, sizeof line, "%s %s\n", function, subject);
    pthread_mutex_lock(&text_lock);
    size_t start = (size_t)atomic_fetch_add(&controls->journal_length, size);
    if (start + (size_t)size < sizeof controls->journal)
        memcpy(controls->journal + start, line, (size_t)size);
    pthread_mutex_unlock(&text_lock);
}

/* Of the name in that folder, or with "" of the descriptor itself. */
static void find_path(int fd, const char *name, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = name[0] == '/' ? 0 : readlink(link, path, PATH_MAX - 1);
    length = length > 0 ? length : 0;
    snprintf(path + length, (size_t)(PATH_MAX - length), length > 0 && *name ? "/%s" : "%s", name);
}

static bool is_watched(const char *path)
{
    return strncmp(path, controls->root, strlen(controls->root)) == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*, bugprone-macro-parentheses) */
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

typedef const char *text;

/* ---- Files: the journal has each call that succeeded, from the time that it returned ---- */

#define FILE_CALL(type, name, parameters, arguments, fd, entry)           \
    WRAP(type, name, parameters)                                          \
    {                                                                     \
        char path[PATH_MAX];                                              \
        find_path(fd, entry, path);                                       \
        if (!is_watched(path))                                            \
            return __real_##name arguments;                               \
        type result = fails(FILES, #name) ? -1 : __real_##name arguments; \
        if (result >= 0)                                                  \
            note(#name, path);                                            \
        return result;                                                    \
    }

FILE_CALL(int, mkdir, (text name, mode_t mode), (name, mode), AT_FDCWD, name)
FILE_CALL(int, chmod, (text name, mode_t mode), (name, mode), AT_FDCWD, name)
FILE_CALL(int, fchmod, (int fd, mode_t mode), (fd, mode), fd, "")
FILE_CALL(int, flock, (int fd, int how), (fd, how), fd, "")
FILE_CALL(int, fsync, (int fd), (fd), fd, "")
FILE_CALL(int, fstat64, (int fd, struct stat *status), (fd, status), fd, "")
FILE_CALL(int, fstatat64, (int at, text name, struct stat *status, int flags),
          (at, name, status, flags), at, name)
FILE_CALL(int, open64, (text name, int flags, mode_t mode), (name, flags, mode), AT_FDCWD, name)
FILE_CALL(int, openat64, (int at, text name, int flags, mode_t mode), (at, name, flags, mode), at,
          name)
FILE_CALL(int, unlinkat, (int at, text name, int flags), (at, name, flags), at, name)
FILE_CALL(int, renameat, (int at, text from, int to_at, text to), (at, from, to_at, to), to_at, to)
FILE_CALL(int, renameat2, (int at, text from, int to_at, text to, unsigned flags),
          (at, from, to_at, to, flags), to_at, to)
FILE_CALL(int, linkat, (int at, text from, int to_at, text to, int flags),
          (at, from, to_at, to, flags), to_at, to)
FILE_CALL(int, scandirat64, (int at, text name, struct dirent ***all, void *wanted, void *order),
          (at, name, all, wanted, order), at, "")
FILE_CALL(ssize_t, read, (int fd, void *bytes, size_t size), (fd, bytes, size), fd, "")
FILE_CALL(ssize_t, pread64, (int fd, void *bytes, size_t size, off_t at), (fd, bytes, size, at), fd,
          "")
FILE_CALL(ssize_t, pwrite64, (int fd, const void *bytes, size_t size, off_t at),
          (fd, bytes, size, at), fd, "")
FILE_CALL(ssize_t, fgetxattr, (int fd, text name, void *value, size_t size),
          (fd, name, value, size), fd, "")
FILE_CALL(int, fsetxattr, (int fd, text name, const void *value, size_t size, int flags),
          (fd, name, value, size, flags), fd, "")

/* As on Linux, the descriptor is gone either way. */
WRAP(int, close, (int fd))
{
    char path[PATH_MAX];
    find_path(fd, "", path);
    return __real_close(fd) != 0 || (is_watched(path) && fails(FILES, "close")) ? -1 : 0;
}

/* Noted before it begins, so that a reply cannot seem later than it was. */
WRAP(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags))
{
    note("sendmsg", "");
    return __real_sendmsg(fd, message, flags);
}

/* ---- Memory ---- */

#define ALLOCATOR(type, failure, name, parameters, arguments)            \
    WRAP(type, name, parameters)                                         \
    {                                                                    \
        return fails(MEMORY, #name) ? failure : __real_##name arguments; \
    }

ALLOCATOR(void *, NULL, malloc, (size_t size), (size))
ALLOCATOR(void *, NULL, calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(void *, NULL, realloc, (void *old, size_t size), (old, size))
ALLOCATOR(void *, NULL, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
ALLOCATOR(int, ENOMEM, posix_memalign, (void **to, size_t alignment, size_t size),
          (to, alignment, size))
ALLOCATOR(int, EAGAIN, pthread_create,
          (pthread_t * id, void *attributes, void *(*run)(void *), void *context),
          (id, attributes, run, context))
ALLOCATOR(FILE *, NULL, open_memstream, (char **to, size_t *size), (to, size))

/* These allocate for us. */
ALLOCATOR(SSL_CTX *, NULL, SSL_CTX_new, (const SSL_METHOD *method), (method))
ALLOCATOR(SSL *, NULL, SSL_new, (SSL_CTX * context), (context))
ALLOCATOR(struct MHD_Response *, NULL, MHD_create_response_from_buffer,
          (size_t size, void *bytes, enum MHD_ResponseMemoryMode mode), (size, bytes, mode))
ALLOCATOR(enum MHD_Result, MHD_NO, MHD_add_response_header,
          (struct MHD_Response * response, text name, text value), (response, name, value))

static void *openssl_malloc(size_t size, text file, int line)
{
    (void)file, (void)line;
    return fails(OPENSSL, "CRYPTO_malloc") ? NULL : __real_malloc(size);
}

static void *openssl_realloc(void *old, size_t size, text file, int line)
{
    (void)file, (void)line;
    return fails(OPENSSL, "CRYPTO_realloc") ? NULL : __real_realloc(old, size);
}

__attribute__((constructor)) static void set_up(void)
{
    const char *path = getenv("KNND_TEST_HOST");
    int fd = path != NULL ? __real_open64(path, O_RDWR, 0) : -1;
    controls = mmap(NULL, sizeof *controls, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (controls == MAP_FAILED)
        abort();
    __real_close(fd);
    /* libuv aborts if it cannot grow its table of descriptors. */
    if (uv_replace_allocator(__wrap_malloc, __real_realloc, __wrap_calloc, free) != 0 ||
        !CRYPTO_set_mem_functions(openssl_malloc, openssl_realloc, NULL))
        abort();
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*, bugprone-macro-parentheses) */
