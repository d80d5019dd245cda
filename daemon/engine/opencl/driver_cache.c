#include "daemon/engine/opencl/driver_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/engine/opencl/disk_cache.h"

/* A build takes about 1 MiB while it lasts, and several may be under way. */
#define MIB_TO_COMPILE 8
/* A folder with less would soon be full, and PoCL cannot move once it has started. */
#define MIB_TO_START 32
#define FILES_TO_COMPILE 256

#define PATH_SIZE (PATH_MAX + 64)

static struct folder {
    char strategy[PATH_MAX];
    bool is_temporary; /* so another user could have made it */
} chosen;

static char warning[2 * PATH_SIZE];

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : otherwise;
}

/* By PoCL's own rules. */
static struct folder usual_folder(void)
{
    struct folder folder = {0};
    const char *own = variable_or("POCL_CACHE_DIR", NULL);
    const char *caches = variable_or("XDG_CACHE_HOME", NULL), *home = variable_or("HOME", NULL);
    if (own != NULL)
        snprintf(folder.strategy, sizeof folder.strategy, "%s", own);
    else if (caches == NULL && home != NULL)
        snprintf(folder.strategy, sizeof folder.strategy, "%s/.cache/pocl/kcache", home);
    else
        snprintf(folder.strategy, sizeof folder.strategy, "%s/pocl/kcache",
                 caches ? caches : "/tmp");
    return folder;
}

/* Makes the folder too. Returns 0 or an errno. Only writing shows a quota. */
static int try_writing(const struct folder *folder)
{
    char strategy[PATH_SIZE];
    snprintf(strategy, sizeof strategy, "%s/knnd-probe.XXXXXX", folder->strategy);
    int fd = disk_cache_create_temporary(strategy);
    if (fd < 0)
        return errno;
    int failure = write(fd, "", 1) == 1 ? 0 : errno;
    unlink(strategy);
    close(fd);
    return failure;
}

static bool is_private(const struct folder *folder)
{
    struct stat status;
    return lstat(folder->strategy, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* Returns why PoCL could not compile there, or NULL. */
static const char *find_fault(const struct folder *folder, uint64_t mebibytes)
{
    struct statvfs disk;
    int failure = try_writing(folder);
    if (failure != 0 || statvfs(folder->strategy, &disk) != 0)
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
static struct folder existing_part(struct folder folder)
{
    for (char *slash; access(folder.strategy, F_OK) != 0 &&
                      (slash = strrchr(folder.strategy, '/')) != NULL && slash > folder.strategy;)
        *slash = '\0';
    return folder;
}

void driver_cache_choose(void)
{
    if (chosen.strategy[0] != '\0')
        return;
    const struct folder usual = chosen = usual_folder(), existing = existing_part(usual);
    const char *fault = find_fault(&existing, MIB_TO_START);
    if (fault == NULL)
        return;
    const char *parents[] = {variable_or("TMPDIR", "/tmp"), "/dev/shm"};
    for (size_t i = 0; !chosen.is_temporary && i < sizeof parents / sizeof *parents; i++) {
        struct folder other = {.is_temporary = true};
        snprintf(other.strategy, sizeof other.strategy, "%s/knnd-pocl-%u", parents[i], geteuid());
        if (find_fault(&other, MIB_TO_START) == NULL &&
            setenv("POCL_CACHE_DIR", other.strategy, true) == 0)
            chosen = other;
    }
    if (chosen.is_temporary)
        snprintf(warning, sizeof warning, "PoCL will compile in %s, as it cannot in %s: %s",
                 chosen.strategy, usual.strategy, fault);
    else
        snprintf(warning, sizeof warning, "PoCL may be unable to compile in %s: %s", usual.strategy,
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
                chosen.strategy, MIB_TO_COMPILE, fault);
}
