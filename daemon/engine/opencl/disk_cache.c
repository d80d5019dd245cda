/* A file is a checksum and then the content. The key seeds the checksum, so a file is valid only
 * under its own name. */
#include "daemon/engine/opencl/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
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

/* ---- The driver's own cache ---- */

/* A build takes about 1 MiB while it lasts, and several may be under way. */
#define MIB_TO_COMPILE 8
/* A folder with less would soon be full, and PoCL cannot move once it has started. */
#define MIB_TO_START 32
#define FILES_TO_COMPILE 256

#define PATH_SIZE (PATH_MAX + 64)

static struct driver_folder {
    char path[PATH_MAX];
    bool is_temporary; /* so another user could have made it */
} chosen;

static char warning[2 * PATH_SIZE];

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : otherwise;
}

/* By PoCL's own rules. */
static struct driver_folder usual_folder(void)
{
    struct driver_folder folder = {0};
    const char *own = variable_or("POCL_CACHE_DIR", NULL);
    const char *caches = variable_or("XDG_CACHE_HOME", NULL), *home = variable_or("HOME", NULL);
    if (own != NULL)
        snprintf(folder.path, sizeof folder.path, "%s", own);
    else if (caches == NULL && home != NULL)
        snprintf(folder.path, sizeof folder.path, "%s/.cache/pocl/kcache", home);
    else
        snprintf(folder.path, sizeof folder.path, "%s/pocl/kcache", caches ? caches : "/tmp");
    return folder;
}

/* Makes the folder too. Returns 0 or an errno. Only writing shows a quota. */
static int try_writing(const struct driver_folder *folder)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/knnd-probe.XXXXXX", folder->path);
    int fd = disk_cache_create_temporary(path);
    if (fd < 0)
        return errno;
    int failure = write(fd, "", 1) == 1 ? 0 : errno;
    unlink(path);
    close(fd);
    return failure;
}

static bool is_private(const struct driver_folder *folder)
{
    struct stat status;
    return lstat(folder->path, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* Returns why PoCL could not compile there, or NULL. */
static const char *find_fault(const struct driver_folder *folder, uint64_t mebibytes)
{
    struct statvfs disk;
    int failure = try_writing(folder);
    if (failure != 0 || statvfs(folder->path, &disk) != 0)
        return strerror(failure != 0 ? failure : errno);
    if (folder->is_temporary && !is_private(folder))
        return "other users can change it";
    if ((disk.f_flag & ST_NOEXEC) != 0)
        return "its disk is mounted noexec";
    /* A file system without a limit reports a total of 0. */
    bool is_full =
        (disk.f_blocks > 0 && (uint64_t)disk.f_bavail * disk.f_frsize < mebibytes << 20) ||
        (disk.f_files > 0 && disk.f_favail < FILES_TO_COMPILE);
    return is_full ? "its disk is full, or nearly" : NULL;
}

void driver_cache_inherit(void)
{
    chosen = usual_folder();
}

/* The folder, or else the nearest above it: a host without PoCL should not be given one. */
static struct driver_folder existing_part(struct driver_folder folder)
{
    for (char *slash; access(folder.path, F_OK) != 0 &&
                      (slash = strrchr(folder.path, '/')) != NULL && slash > folder.path;)
        *slash = '\0';
    return folder;
}

void driver_cache_choose(void)
{
    if (chosen.path[0] != '\0')
        return;
    const struct driver_folder usual = chosen = usual_folder(), existing = existing_part(usual);
    const char *fault = find_fault(&existing, MIB_TO_START);
    if (fault == NULL)
        return;
    const char *parents[] = {variable_or("TMPDIR", "/tmp"), "/dev/shm"};
    for (size_t i = 0; !chosen.is_temporary && i < sizeof parents / sizeof *parents; i++) {
        struct driver_folder other = {.is_temporary = true};
        snprintf(other.path, sizeof other.path, "%s/knnd-pocl-%u", parents[i], geteuid());
        if (find_fault(&other, MIB_TO_START) == NULL &&
            setenv("POCL_CACHE_DIR", other.path, true) == 0)
            chosen = other;
    }
    if (chosen.is_temporary)
        snprintf(warning, sizeof warning, "PoCL will compile in %s, as it cannot in %s: %s",
                 chosen.path, usual.path, fault);
    else
        snprintf(warning, sizeof warning, "PoCL may be unable to compile in %s: %s", usual.path,
                 fault);
}

void driver_cache_warn(void)
{
    if (warning[0] != '\0')
        log_warning("%s", warning);
    warning[0] = '\0';
}

bool driver_cache_has_room(const struct device_info *device, struct error *error)
{
    const char *fault = device->keeps_binaries ? find_fault(&chosen, MIB_TO_COMPILE) : NULL;
    return fault == NULL ||
           FAIL(error, ERROR_STORAGE,
                "cannot compile kernels in the driver's cache, %s, which needs %d MiB free: %s",
                chosen.path, MIB_TO_COMPILE, fault);
}
