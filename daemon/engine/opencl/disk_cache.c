/* A file is a checksum and then the content. The key seeds the checksum, so a file is valid only
 * under its own name. */
#include "daemon/engine/opencl/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/log.h"

/* The folder may hold other things, such as the drivers' own caches. */
#define BINARY_PREFIX "knnd-binary-"
#define VERDICT_PREFIX "knnd-verdict-"
#define DRAFT_SUFFIX ".XXXXXX"

struct entry {
    const char *name;
    time_t used;
    off_t size;
};

uint64_t disk_cache_key(const struct device_info *device, const char *source, const char *options)
{
    const char *texts[] = {
        device->platform_name,
        device->platform_version,
        device->name,
        device->driver_version,
        source,
        options,
    };
    uint64_t key = 0;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        key = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), key);
    return key;
}

bool disk_cache_locate(struct cached_path *place, enum cached kind, uint64_t key)
{
    static const struct {
        const char *variable, *below;
    } homes[] = {{"CACHE_DIRECTORY", ""}, {"XDG_CACHE_HOME", "/knnd"}, {"HOME", "/.cache/knnd"}};

    for (size_t i = 0; i < sizeof homes / sizeof *homes; i++) {
        const char *home = getenv(homes[i].variable);
        if (home == NULL || home[0] != '/')
            continue;
        int length = snprintf(place->folder, sizeof place->folder, "%s%s", home, homes[i].below);
        snprintf(place->file, sizeof place->file, "%s/%s%016" PRIx64, place->folder,
                 kind == CACHED_BINARY ? BINARY_PREFIX : VERDICT_PREFIX, key);
        return length < PATH_MAX;
    }
    return false;
}

/* A binary is code, and a checksum stops only accidents. */
static bool is_ours_alone(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
           (status->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* Returns a descriptor, and the size of its content; or -1. */
static int open_checked(enum cached kind, uint64_t key, size_t *size)
{
    struct cached_path place;
    if (!disk_cache_locate(&place, kind, key))
        return -1;
    /* Without O_NONBLOCK, a pipe of that name would hang us. */
    int fd = open(place.file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -1;
    struct stat status;
    if (fstat(fd, &status) != 0 || !is_ours_alone(&status) ||
        status.st_size <= (off_t)sizeof(uint64_t) || status.st_size > DISK_CACHE_MAX_BYTES) {
        close(fd);
        return -1;
    }
    *size = (size_t)status.st_size - sizeof(uint64_t);
    return fd;
}

static bool read_checked(int fd, uint64_t key, void *bytes, size_t size)
{
    uint64_t checksum;
    const struct iovec parts[] = {{&checksum, sizeof checksum}, {bytes, size}};
    if (readv(fd, parts, 2) != (ssize_t)(sizeof checksum + size) ||
        checksum != XXH3_64bits_withSeed(bytes, size, key))
        return false;
    futimens(fd, NULL); /* for prune(): many file systems do not record reads */
    return true;
}

unsigned char *disk_cache_load(uint64_t key, size_t *size)
{
    int fd = open_checked(CACHED_BINARY, key, size);
    if (fd < 0)
        return NULL;
    unsigned char *binary = malloc(*size);
    if (binary != NULL && !read_checked(fd, key, binary, *size)) {
        free(binary);
        binary = NULL;
    }
    close(fd);
    return binary;
}

bool disk_cache_read(enum cached kind, uint64_t key, void *bytes, size_t size)
{
    size_t found;
    int fd = open_checked(kind, key, &found);
    if (fd < 0)
        return false;
    bool ok = found == size && read_checked(fd, key, bytes, size);
    close(fd);
    return ok;
}

int disk_cache_create_temporary(char *template)
{
    for (char *slash = template; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(template, S_IRWXU); /* any failure shows below */
    }
    return mkostemp(template, O_CLOEXEC);
}

/* Returns 0 or an errno. It needs no fsync(), because the checksum shows what a crash has torn. */
static int write_checked(const struct cached_path *place, uint64_t key, const void *bytes,
                         size_t size)
{
    char draft[sizeof place->file + sizeof DRAFT_SUFFIX];
    snprintf(draft, sizeof draft, "%s" DRAFT_SUFFIX, place->file);
    int fd = disk_cache_create_temporary(draft);
    if (fd < 0)
        return errno;

    uint64_t checksum = XXH3_64bits_withSeed(bytes, size, key);
    const struct iovec parts[] = {{&checksum, sizeof checksum}, {(void *)bytes, size}};
    errno = ENOSPC; /* a short write sets none */
    bool ok = writev(fd, parts, 2) == (ssize_t)(sizeof checksum + size) &&
              rename(draft, place->file) == 0;
    int failure = ok ? 0 : errno;
    if (!ok)
        unlink(draft);
    close(fd);
    return failure;
}

/* Drafts too, which a killed process leaves behind. */
static int is_cached(const struct dirent *file)
{
    return strncmp(file->d_name, BINARY_PREFIX, strlen(BINARY_PREFIX)) == 0 ||
           strncmp(file->d_name, VERDICT_PREFIX, strlen(VERDICT_PREFIX)) == 0;
}

static int latest_first(const void *a, const void *b)
{
    time_t first = ((const struct entry *)a)->used, second = ((const struct entry *)b)->used;
    return (first < second) - (first > second);
}

static void remove_excess(int folder, struct dirent *const *files, size_t count)
{
    struct entry *entries = calloc(count, sizeof *entries);
    if (entries == NULL)
        return;
    for (size_t i = 0; i < count; i++) {
        struct stat status = {0};
        fstatat(folder, files[i]->d_name, &status, AT_SYMLINK_NOFOLLOW);
        entries[i] = (struct entry){files[i]->d_name, status.st_mtime, status.st_size};
    }
    qsort(entries, count, sizeof *entries, latest_first);
    off_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += entries[i].size;
        if (total > DISK_CACHE_MAX_BYTES)
            unlinkat(folder, entries[i].name, 0);
    }
    free(entries);
}

static void prune(const struct cached_path *place)
{
    int folder = open(place->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    struct dirent **files = NULL;
    int count = scandirat(folder, ".", &files, is_cached, NULL);
    if (count > 0)
        remove_excess(folder, files, (size_t)count);
    for (int i = 0; i < count; i++)
        free(files[i]);
    free(files);
    close(folder);
}

bool disk_cache_save(enum cached kind, uint64_t key, const void *bytes, size_t size)
{
    static atomic_bool warned;
    struct cached_path place;
    if (!disk_cache_locate(&place, kind, key)) {
        if (!atomic_exchange(&warned, true))
            log_warning("there is no folder for compiled kernels: set CACHE_DIRECTORY");
        return false;
    }
    int failure = write_checked(&place, key, bytes, size);
    if (failure == 0)
        prune(&place);
    else if (!atomic_exchange(&warned, true))
        log_warning("cannot keep compiled kernels in %s: %s", place.folder, strerror(failure));
    return failure == 0;
}
