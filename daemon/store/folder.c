#include "daemon/store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/store/disk.h"

#define FOLDER_MODE 0700

static int open_folder(const char *path)
{
    return openat(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Of a new folder: undoes the umask, and makes its parent remember it. */
static bool settle(const char *path, struct error *error)
{
    char above[PATH_MAX + sizeof "/.."];
    snprintf(above, sizeof above, "%s/..", path);
    int parent = chmod(path, FOLDER_MODE) == 0 ? open_folder(above) : -1;
    bool ok = (parent >= 0 && disk_sync(parent) == 0) || DISK_FAIL(error, "cannot make %s", path);
    if (parent >= 0)
        close(parent);
    return ok;
}

static bool make_one(const char *path, struct error *error)
{
    if (mkdir(path, FOLDER_MODE) != 0)
        return errno == EEXIST || DISK_FAIL(error, "cannot make %s", path);
    if (settle(path, error))
        return true;
    rmdir(path); /* or the next start would take it for durable */
    return false;
}

static bool make_all(const char *path, struct error *error)
{
    char start[PATH_MAX];
    for (size_t length = 0; path[length] != '\0';) {
        length += strspn(path + length, "/");
        length += strcspn(path + length, "/");
        snprintf(start, sizeof start, "%.*s", (int)length, path);
        if (!make_one(start, error))
            return false;
    }
    return true;
}

/* On the folder itself, so that there is no lock file to go stale or to be removed. */
static bool lock(int folder, struct error *error)
{
    if (flock(folder, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return FAIL(error, ERROR_STORAGE, "it is in use by another knnd");
    return DISK_FAIL(error, "cannot lock it");
}

int folder_claim(const char *path, struct error *error)
{
    int folder = open_folder(path);
    if (folder < 0 && errno == ENOENT) {
        if (!make_all(path, error))
            return -1;
        folder = open_folder(path);
    }
    if (folder < 0) {
        disk_explain(error);
        return -1;
    }
    if (!lock(folder, error)) {
        close(folder);
        return -1;
    }
    return folder;
}

bool folder_list(int folder, int (*wanted)(const struct dirent *), struct listing *listing,
                 struct error *error)
{
    int count = scandirat(folder, ".", &listing->entries, wanted, NULL);
    if (count < 0)
        return DISK_FAIL(error, "cannot list it");
    listing->count = (size_t)count;
    return true;
}

void listing_clear(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
    *listing = (struct listing){0};
}
