/* The data folder. Each test runs in a new, empty working directory. */
#include "tests/testing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/store/store.h"
#include "tests/stored/examples.h"
#include "tests/unit/faults.h"

#define TEXT 256

static char home[TEXT];
static struct store *store;
static struct dataset dataset;
static struct error error;
static int descriptors;

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    require(folder != NULL);
    int count = -2;
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

static int set_up(void **state)
{
    (void)state;
    descriptors = count_entries("/proc/self/fd");
    snprintf(home, sizeof home, "%s/knnd-store-XXXXXX", P_tmpdir);
    require(mkdtemp(home) != NULL && chdir(home) == 0);
    dataset = example_build(&(struct example){"", SCALAR_F32, 100, 3, .periodic = true,
                                              .labelled = true, .named = true},
                            1);
    store = store_open("data", &error);
    return store == NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_all(const char *path)
{
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int tear_down(void **state)
{
    (void)state;
    faults = (struct faults){0};
    store_close(store);
    dataset_clear(&dataset);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    return remove_all(home);
}

static bool save(const char *name, uint64_t generation)
{
    dataset.generation = generation;
    struct draft *draft = store_draft(store, &dataset, NULL, &error);
    return draft != NULL && store_install(store, draft, name, &error);
}

/* Returns 0 if it cannot be read. */
static uint64_t generation_of(const char *name)
{
    int fd = store_read(store, name, &error);
    if (fd < 0)
        return 0;
    struct dataset read;
    uint64_t generation = read_whole(fd, &read, 2, &error) ? read.generation : 0;
    dataset_clear(&read);
    close(fd);
    return generation;
}

static void note_name(const char *name, void *names)
{
    size_t used = strlen(names);
    snprintf((char *)names + used, TEXT - used, "%s;", name);
}

static void set_age(const char *path, time_t seconds, long nanoseconds)
{
    const struct timespec times[2] = {{seconds, nanoseconds}, {seconds, nanoseconds}};
    require(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0);
}

static void assert_order(const char *due)
{
    char names[TEXT] = "";
    assert_true(store_each(store, note_name, names, &error));
    assert_string_equal(names, due);
}

/* Files of one age come in order of name. */
static void assert_names(const char *due)
{
    glob_t files;
    if (glob("data/*", 0, NULL, &files) == 0) {
        for (size_t i = 0; i < files.gl_pathc; i++)
            set_age(files.gl_pathv[i], 5, 5);
    }
    globfree(&files);
    assert_order(due);
}

static void touch(const char *path)
{
    require(mknod(path, S_IFREG | 0600, 0) == 0);
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    require(stat(path, &status) == 0);
    return status.st_mode & 07777;
}

/* ---- When all goes well ---- */

static void indexes_come_are_replaced_and_go(void **state)
{
    (void)state;
    assert_names("");
    assert_true(save("b", 1) && save("a-b", 2) && save("a", 3) && save("a.knnd", 4));
    assert_names("a;a-b;a.knnd;b;");
    set_age("data/a.knnd", 6, 0);
    set_age("data/b.knnd", 5, 4);
    assert_order("b;a-b;a.knnd;a;");
    assert_true(save("b", 5));
    faults.no_exchange = true;
    assert_true(save("a", 6));
    assert_true(store_remove(store, "a-b", &error) && store_remove(store, "never", &error));
    draft_discard(store_draft(store, &dataset, NULL, &error));
    const atomic_bool cancel = true;
    assert_null(store_draft(store, &dataset, &cancel, &error));
    assert_int_equal(error.code, ERROR_CANCELLED);
    assert_int_equal(count_entries("data"), 3);

    store_close(store);
    require(rename("data/a.knnd.knnd", "data/copy.knnd") == 0);
    require((store = store_open("data", &error)) != NULL);
    assert_string_equal(store_path(store), "data");
    assert_int_equal(generation_of("a"), 6);
    assert_int_equal(generation_of("b"), 5);
    assert_int_equal(generation_of("copy"), 4);
    assert_int_equal(generation_of("a-b"), 0);
    assert_contains(error.message, "No such file");
}

static void modes_are_private_whatever_the_umask(void **state)
{
    (void)state;
    const mode_t masks[] = {0, 0777};
    for (size_t i = 0; i < COUNT(masks); i++) {
        store_close(store);
        mode_t usual = umask(masks[i]);
        store = store_open("new//deep/", &error);
        bool saved = store != NULL && save("a", 1);
        umask(usual);
        assert_true(saved);
        assert_int_equal(mode_of("new"), 0700);
        assert_int_equal(mode_of("new/deep"), 0700);
        assert_int_equal(mode_of("new/deep/a.knnd"), 0600);
        require(remove_all("new") == 0);
    }
}

static void only_drafts_are_swept_and_only_by_the_owner(void **state)
{
    (void)state;
    touch("data/.knnd-draft-0");
    touch("data/.hidden.knnd");
    touch("data/a.knnd.bak");
    require(mkdir("data/lost+found", 0700) == 0);
    assert_null(store_open("./data", &error));
    assert_string_equal(error.message, "the data folder ./data: it is in use by another knnd");
    assert_int_equal(count_entries("data"), 4);

    store_close(store);
    require((store = store_open("data", &error)) != NULL);
    assert_int_equal(count_entries("data"), 3);
    assert_int_equal(access("data/.knnd-draft-0", F_OK), -1);
    assert_names("");
    assert_null(store_open("data/a.knnd.bak", &error));
    assert_contains(error.message, "Not a directory");
}

static void no_name_leads_outside(void **state)
{
    (void)state;
    char too_long[300] = "";
    memset(too_long, 'x', sizeof too_long - 1);
    const char *const names[] = {"", "..", "../out", "a/../../out", ".knnd-draft-1", too_long};
    touch("out.knnd");
    for (size_t i = 0; i < COUNT(names); i++) {
        assert_false(save(names[i], 1) || store_remove(store, names[i], &error));
        assert_int_equal(store_read(store, names[i], &error), -1);
        assert_int_equal(error.code, ERROR_INVALID);
    }
    assert_int_equal(count_entries("data"), 0);
    assert_int_equal(count_entries("."), 2);
}

static void what_is_no_file_is_refused(void **state)
{
    (void)state;
    require(save("real", 1) && symlink("real.knnd", "data/link.knnd") == 0);
    require(mkfifo("data/pipe.knnd", 0600) == 0 && mkdir("data/folder.knnd", 0700) == 0);
    const char *const names[] = {"link", "pipe", "folder"};
    for (size_t i = 0; i < COUNT(names); i++) {
        assert_int_equal(generation_of(names[i]), 0);
        assert_contains(error.message, "not a regular file");
    }
    assert_false(save("folder", 2) || store_remove(store, "folder", &error));
    assert_string_equal(error.message, "data/folder.knnd: it is a folder, not a file");
    assert_true(save("link", 3) && store_remove(store, "pipe", &error));
    assert_int_equal(generation_of("real"), 1);
    assert_names("folder;link;real;");
}

/* ---- When it does not ---- */

static void short_and_interrupted_calls_go_on(void **state)
{
    (void)state;
    faults.stutter = true;
    assert_true(save("a", 1));
    assert_int_equal(generation_of("a"), 1);
}

static void a_full_disk_says_so_and_still_serves(void **state)
{
    (void)state;
    const int reasons[] = {ENOSPC, EDQUOT, EFBIG};
    const char *const calls[] = {"openat64", "pwrite64", "fsync", "close", "renameat2"};
    require(save("a", 1));
    for (size_t i = 0; i < COUNT(reasons) * COUNT(calls); i++) {
        int reason = reasons[i / COUNT(calls)];
        faults = (struct faults){calls[i % COUNT(calls)], 1, .reason = reason};
        assert_false(save("a", 2));
        assert_int_equal(error.code, ERROR_STORAGE);
        assert_contains(error.message, reason == EFBIG ? "size of a file" : "the disk is full");
    }
    store_close(store);
    faults = (struct faults){"openat64", 2, .reason = EROFS};
    assert_null(store = store_open("data", &error));
    assert_contains(error.message, "cannot write to it");
    faults = (struct faults){"openat64", 2, .reason = ENOSPC};
    require((store = store_open("data", &error)) != NULL);
    assert_int_equal(generation_of("a"), 1);
}

static void fail_call(int nth, bool no_exchange)
{
    error.code = ERROR_NONE;
    faults = (struct faults){.countdown = nth, .reason = EIO, .no_exchange = no_exchange};
}

/* Ends the fault, and returns whether its call was reached. */
static bool call_failed(bool ok)
{
    bool reached = faults.countdown <= 0;
    faults = (struct faults){0};
    require(ok || (reached && (error.code == ERROR_STORAGE || error.code == ERROR_NO_MEMORY)));
    return reached;
}

/* From one generation to another, where 0 is no file. Returns how many calls could fail. */
static int sweep_change(uint64_t from, uint64_t to, bool no_exchange)
{
    for (int nth = 1;; nth++) {
        require(from != 0 ? save("a", from) : store_remove(store, "a", &error));
        fail_call(nth, no_exchange);
        bool ok = to != 0 ? save("a", to) : store_remove(store, "a", &error);
        bool failed = call_failed(ok);
        uint64_t due = failed ? from : to;
        assert_int_equal(ok, !failed);
        assert_int_equal(generation_of("a"), due);
        assert_int_equal(count_entries("data"), due != 0);
        if (!failed)
            return nth - 1;
    }
}

static void a_change_that_fails_at_any_call_changes_nothing(void **state)
{
    (void)state;
    assert_in_range(sweep_change(0, 1, false), 10, 50);
    assert_in_range(sweep_change(1, 2, false), 10, 50);
    assert_in_range(sweep_change(1, 2, true), 10, 50);
    assert_int_equal(sweep_change(1, 0, false), 3);
}

static void a_change_that_cannot_be_undone_says_so(void **state)
{
    (void)state;
    require(save("a", 1));
    faults = (struct faults){.countdown = 3, .lasting = true, .reason = EIO};
    assert_false(store_remove(store, "a", &error));
    assert_contains(error.message, "could not be undone");
}

static void a_start_survives_the_failure_of_any_call(void **state)
{
    (void)state;
    int refusals = 0;
    for (int nth = 1, failed = true; failed; nth++) {
        char names[TEXT] = "";
        fail_call(nth, false);
        struct store *other = store_open("new/deep", &error);
        bool ok = other != NULL && store_each(other, note_name, names, &error);
        failed = call_failed(ok);
        refusals += !ok;
        store_close(other);
        remove_all("new");
    }
    assert_in_range(refusals, 15, 50);
}

static void a_read_survives_the_failure_of_any_call(void **state)
{
    (void)state;
    dataset_clear(&dataset);
    dataset = example_build(&(struct example){"", SCALAR_F64, 10000, 3, .periodic = true,
                                              .labelled = true, .named = true},
                            1);
    require(save("a", 7));
    int refusals = 0;
    for (int nth = 1, failed = true; failed; nth++) {
        fail_call(nth, false);
        uint64_t generation = generation_of("a");
        failed = call_failed(generation == 7);
        refusals += generation == 0;
    }
    assert_in_range(refusals, 20, 100);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(indexes_come_are_replaced_and_go),
        IN_FOLDER(modes_are_private_whatever_the_umask),
        IN_FOLDER(only_drafts_are_swept_and_only_by_the_owner),
        IN_FOLDER(no_name_leads_outside),
        IN_FOLDER(what_is_no_file_is_refused),
        IN_FOLDER(short_and_interrupted_calls_go_on),
        IN_FOLDER(a_full_disk_says_so_and_still_serves),
        IN_FOLDER(a_change_that_fails_at_any_call_changes_nothing),
        IN_FOLDER(a_change_that_cannot_be_undone_says_so),
        IN_FOLDER(a_start_survives_the_failure_of_any_call),
        IN_FOLDER(a_read_survives_the_failure_of_any_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
