#include "daemon/store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/store/disk.h"
#include "daemon/store/index_file.h"

/* A draft's name is this and a number. A file that is on its way out has such a name too, so a
 * crash leaves no others. */
#define DRAFT_PREFIX ".knnd-draft-"
#define FOLDER_MODE 0700
#define FILE_MODE 0600
#define NOTE_ATTRIBUTE "user.knnd.note"
#define UNIX_PREFIX "unix:"

struct store {
    int folder;
    atomic_ulong drafts; /* named so far */
    char path[];
};

struct file_name {
    char text[NAME_MAX + 1];
};

struct draft {
    struct store *store;
    struct file_name name;
};

/* ---- The default folder ---- */

/* A socket's whole path could be too long for a name, so a hash stands for it. */
static void name_socket(char name[NAME_MAX], const char *path)
{
    char real[PATH_MAX];
    if (realpath(path, real) != NULL) /* an abstract socket has no file */
        path = real;
    snprintf(name, NAME_MAX, "%.128s-%016" PRIx64, basename(path),
             (uint64_t)XXH3_64bits(path, strlen(path)));
}

/* By the XDG rule, a relative path counts as none. */
static const char *absolute_path_in(const char *variable)
{
    const char *path = getenv(variable);
    return path != NULL && path[0] == '/' ? path : NULL;
}

bool store_default_path(char path[PATH_MAX], const char *address, struct error *error)
{
    /* The host is no part of the name, so that indexes stay when a port is opened to others. */
    char name[NAME_MAX];
    if (strncmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        name_socket(name, address + strlen(UNIX_PREFIX));
    else
        snprintf(name, sizeof name, "%s", strrchr(address, ':') + 1);

    const char *state = absolute_path_in("XDG_STATE_HOME"), *home = absolute_path_in("HOME");
    if (state == NULL && home == NULL)
        return FAIL(error, ERROR_STORAGE, "neither XDG_STATE_HOME nor HOME is an absolute path");
    int length = state != NULL ? snprintf(path, PATH_MAX, "%s/knnd/%s", state, name)
                               : snprintf(path, PATH_MAX, "%s/.local/state/knnd/%s", home, name);
    return length < PATH_MAX || FAIL(error, ERROR_STORAGE, "the state folder's path is too long");
}

/* ---- Making and locking a folder. Errors leave its path to the caller. ---- */

static int open_folder(const char *path)
{
    return openat(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Undoes the umask of a new folder, and syncs its parent. */
static bool finish_folder(const char *path, struct error *error)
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
    if (finish_folder(path, error))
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

/* Makes whatever the path lacks, durably and for this user alone. The lock is on the folder itself,
 * so that there is no lock file to go stale or to be removed. It lasts until the store closes. */
static bool open_and_lock(struct store *store, struct error *error)
{
    store->folder = open_folder(store->path);
    if (store->folder < 0 && errno == ENOENT) {
        if (!make_all(store->path, error))
            return false;
        store->folder = open_folder(store->path);
    }
    if (store->folder < 0) {
        disk_explain(error);
        return false;
    }
    if (flock(store->folder, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return FAIL(error, ERROR_STORAGE, "it is in use by another knnd");
    return DISK_FAIL(error, "cannot lock it");
}

/* ---- Names ---- */

static bool name_file(struct file_name *file, const char *name, struct error *error)
{
    size_t length = (size_t)snprintf(file->text, sizeof file->text, "%s" STORE_SUFFIX, name);
    if (length >= sizeof file->text || file->text[0] == '.' || strchr(name, '/') != NULL)
        return FAIL(error, ERROR_INVALID, "no file in the data folder can have that index's name");
    return true;
}

static struct file_name name_draft(struct store *store)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, DRAFT_PREFIX "%lu", atomic_fetch_add(&store->drafts, 1));
    return name;
}

static int is_index(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && suffix != NULL && strcmp(suffix, STORE_SUFFIX) == 0;
}

static int is_draft(const struct dirent *entry)
{
    return strncmp(entry->d_name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0;
}

static bool wrap_folder_error(const char *path, struct error *error)
{
    return FAIL_IN(error, "the data folder %s", path);
}

/* ---- Opening ---- */

static int create(const struct store *store, const struct file_name *name)
{
    return openat(store->folder, name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
}

/* If this fails, the next start removes the file. */
static void discard(const struct store *store, const struct file_name *name)
{
    unlinkat(store->folder, name->text, 0);
}

static void free_entries(struct dirent **entries, int count)
{
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
}

static bool remove_drafts(const struct store *store, struct error *error)
{
    struct dirent **drafts;
    int count = scandirat(store->folder, ".", &drafts, is_draft, NULL);
    if (count < 0)
        return DISK_FAIL(error, "cannot list it");
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        const char *name = drafts[i]->d_name;
        ok = unlinkat(store->folder, name, 0) == 0 || DISK_FAIL(error, "cannot remove %s", name);
    }
    free_entries(drafts, count);
    return ok;
}

/* A full disk passes, because its indexes can still be served and dropped. */
static bool try_writing(struct store *store, struct error *error)
{
    struct file_name name = name_draft(store);
    int fd = create(store, &name);
    if (fd < 0)
        return disk_is_full() || DISK_FAIL(error, "cannot write to it");
    close(fd);
    discard(store, &name);
    return true;
}

static bool sync_folder(const struct store *store, struct error *error)
{
    return disk_sync(store->folder) == 0 || DISK_FAIL(error, "cannot sync the folder");
}

struct store *store_open(const char *path, struct error *error)
{
    size_t path_size = strlen(path) + 1;
    struct store *store = calloc(1, sizeof *store + path_size);
    if (store == NULL) {
        error_no_memory(error);
        return NULL;
    }
    memcpy(store->path, path, path_size);
    /* The last daemon may have died before it synced a change, which we are about to serve. */
    if (!open_and_lock(store, error) || !remove_drafts(store, error) ||
        !try_writing(store, error) || !sync_folder(store, error)) {
        wrap_folder_error(path, error);
        store_close(store);
        return NULL;
    }
    return store;
}

void store_close(struct store *store)
{
    if (store != NULL && store->folder >= 0)
        close(store->folder);
    free(store);
}

const char *store_path(const struct store *store)
{
    return store->path;
}

/* ---- Reading ---- */

struct dated_entry {
    const char *name;
    struct timespec written;
};

static int by_age(const void *first, const void *second)
{
    const struct dated_entry *a = first, *b = second;
    if (a->written.tv_sec != b->written.tv_sec)
        return a->written.tv_sec < b->written.tv_sec ? -1 : 1;
    long gap = a->written.tv_nsec - b->written.tv_nsec;
    return gap != 0 ? (int)gap : strcmp(a->name, b->name);
}

bool store_each(struct store *store, void (*visit)(const char *name, void *context), void *context,
                struct error *error)
{
    struct dirent **files;
    int count = scandirat(store->folder, ".", &files, is_index, NULL);
    if (count < 0)
        return DISK_FAIL(error, "cannot list it") || wrap_folder_error(store->path, error);
    struct dated_entry *sorted = calloc((size_t)count + 1, sizeof *sorted);
    if (sorted == NULL) {
        free_entries(files, count);
        return error_no_memory(error);
    }
    for (int i = 0; i < count; i++) {
        char *name = files[i]->d_name;
        struct stat status; /* if this fails, reading the file will say why */
        bool is_known = fstatat(store->folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        *strrchr(name, '.') = '\0';
        sorted[i] = (struct dated_entry){name, is_known ? status.st_mtim : (struct timespec){0}};
    }
    qsort(sorted, (size_t)count, sizeof *sorted, by_age);
    for (int i = 0; i < count; i++)
        visit(sorted[i].name, context);
    free(sorted);
    free_entries(files, count);
    return true;
}

int store_read(struct store *store, const char *name, struct error *error)
{
    struct file_name file;
    if (!name_file(&file, name, error))
        return -1;
    /* Opening a FIFO would wait for a writer. On a regular file, O_NONBLOCK changes nothing. */
    int fd =
        openat(store->folder, file.text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    if (errno == ELOOP)
        error_set(error, ERROR_STORAGE, "it is a symbolic link, not a regular file");
    else
        disk_explain(error);
    return -1;
}

/* ---- Notes ---- */

void store_write_note(struct store *store, const char *name, const void *note, size_t size)
{
    int fd = store_read(store, name, &(struct error){0});
    if (fd < 0)
        return;
    fsetxattr(fd, NOTE_ATTRIBUTE, note, size, 0);
    close(fd);
}

void store_read_note(int fd, void *note, size_t size)
{
    memset(note, 0, size);
    fgetxattr(fd, NOTE_ATTRIBUTE, note, size);
}

/* ---- Drafts ---- */

static bool fill(int fd, const struct dataset *dataset, const atomic_bool *cancel,
                 struct error *error)
{
    if (fchmod(fd, FILE_MODE) != 0) /* whatever the umask */
        return DISK_FAIL(error, "cannot set the file's mode");
    return index_file_write(fd, dataset, cancel, error) &&
           (disk_sync(fd) == 0 || DISK_FAIL(error, "cannot sync the file"));
}

static bool write_draft(const struct draft *draft, const struct dataset *dataset,
                        const atomic_bool *cancel, struct error *error)
{
    int fd = create(draft->store, &draft->name);
    if (fd < 0)
        return DISK_FAIL(error, "cannot create a file");
    bool ok = fill(fd, dataset, cancel, error);
    if (close(fd) != 0 && ok)
        return DISK_FAIL(error, "cannot close the file");
    return ok;
}

struct draft *store_draft(struct store *store, const struct dataset *dataset,
                          const atomic_bool *cancel, struct error *error)
{
    struct draft *draft = malloc(sizeof *draft);
    if (draft == NULL) {
        error_no_memory(error);
        return NULL;
    }
    *draft = (struct draft){store, name_draft(store)};
    if (!write_draft(draft, dataset, cancel, error)) {
        if (error->code == ERROR_STORAGE)
            wrap_folder_error(store->path, error);
        draft_discard(draft);
        return NULL;
    }
    return draft;
}

void draft_discard(struct draft *draft)
{
    if (draft != NULL)
        discard(draft->store, &draft->name);
    free(draft);
}

/* ---- Installing and removing ----
 *
 * The old file keeps a draft's name until the change is durable, so that it can be undone. */

static bool look_for(const struct store *store, const struct file_name *file, bool *found,
                     struct error *error)
{
    struct stat status;
    *found = fstatat(store->folder, file->text, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!*found)
        return errno == ENOENT || DISK_FAIL(error, "cannot look for it");
    return !S_ISDIR(status.st_mode) || FAIL(error, ERROR_STORAGE, "it is a folder, not a file");
}

static bool move(const struct store *store, const struct file_name *from,
                 const struct file_name *to, struct error *error)
{
    return renameat(store->folder, from->text, store->folder, to->text) == 0 ||
           DISK_FAIL(error, "cannot rename it");
}

/* Afterwards the draft is the old file. A link can do that on any file system that cannot swap
 * names, but is not allowed to a file that another user copied in. */
static bool swap(struct draft *draft, const struct file_name *file, struct error *error)
{
    struct store *store = draft->store;
    if (renameat2(store->folder, draft->name.text, store->folder, file->text, RENAME_EXCHANGE) == 0)
        return true;
    struct file_name old = name_draft(store);
    if ((errno != EINVAL && errno != ENOSYS) ||
        linkat(store->folder, file->text, store->folder, old.text, 0) != 0)
        return DISK_FAIL(error, "cannot replace it");
    if (!move(store, &draft->name, file, error)) {
        discard(store, &old);
        return false;
    }
    draft->name = old;
    return true;
}

static bool cannot_undo(struct error *error)
{
    return FAIL_IN(error, "the change could not be undone, so a restart may find it made");
}

/* Makes the change to a name durable, or else gives it back its `old` file, or none. */
static bool commit(const struct store *store, const struct file_name *file,
                   const struct file_name *old, struct error *error)
{
    if (sync_folder(store, error))
        return true;
    struct error ignored;
    if (old != NULL ? !move(store, old, file, &ignored)
                    : unlinkat(store->folder, file->text, 0) != 0)
        return cannot_undo(error);
    sync_folder(store, &ignored);
    return false;
}

static bool install(struct draft *draft, const struct file_name *file, struct error *error)
{
    const struct store *store = draft->store;
    bool found;
    if (!look_for(store, file, &found, error))
        return false;
    return found ? swap(draft, file, error) && commit(store, file, &draft->name, error)
                 : move(store, &draft->name, file, error) && commit(store, file, NULL, error);
}

bool store_install(struct store *store, struct draft *draft, const char *name, struct error *error)
{
    struct file_name file;
    bool ok = name_file(&file, name, error) &&
              (install(draft, &file, error) || FAIL_IN(error, "%s/%s", store->path, file.text));
    draft_discard(draft);
    return ok;
}

static bool remove_file(const struct store *store, const struct file_name *file,
                        const struct file_name *old, struct error *error)
{
    if (renameat(store->folder, file->text, store->folder, old->text) == 0)
        return commit(store, file, old, error);
    /* A drop is the cure for a full disk, which may have no room even for another name. */
    if (!disk_is_full() || unlinkat(store->folder, file->text, 0) != 0)
        return DISK_FAIL(error, "cannot remove it");
    return sync_folder(store, error) || cannot_undo(error);
}

bool store_remove(struct store *store, const char *name, struct error *error)
{
    struct file_name file, old = name_draft(store);
    if (!name_file(&file, name, error))
        return false;
    /* If there is none, it may have gone in a step that was never synced. */
    bool found, ok = look_for(store, &file, &found, error) &&
                     (found ? remove_file(store, &file, &old, error) : sync_folder(store, error));
    discard(store, &old);
    return ok || FAIL_IN(error, "%s/%s", store->path, file.text);
}
