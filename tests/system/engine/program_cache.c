/* Programs across restarts, on the real driver. test_program_cache.py runs this in an empty folder.
 */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

#include "daemon/engine/opencl/disk_cache.h"
#include "daemon/engine/opencl/program.h"
#include "tests/testing.h"

#define SIZE_OF_CHECKSUM 8

static const struct signature tell = {"tell", 1, &(const struct parameter){0, sizeof(cl_mem)}};
static const struct source source = {.text = "kernel void tell(global int *out) { *out = ANSWER; }",
                                     .kernels = {&tell}};

/* Starts afresh, as a daemon does, and returns what the kernel says. */
static int run(int answer)
{
    struct error error;
    struct device *device = device_open("auto", &error);
    assert_non_null(device);
    device->info.keeps_binaries = false;
    char defines[32];
    snprintf(defines, sizeof defines, "-DANSWER=%d", answer);
    struct program_set set = {0};
    struct device_program *program = program_get(&set, device, &source, defines, &error);
    assert_non_null(program);

    int said = 0;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->info.id, 0, NULL);
    cl_mem out = clCreateBuffer(device->context, CL_MEM_WRITE_ONLY, sizeof said, NULL, NULL);
    assert_true(program_launch(program, queue, (struct kernel_call){&tell, &out, 0}, 1, 1, &error));
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof said, &said, 0, NULL, NULL);
    clReleaseMemObject(out);
    clReleaseCommandQueue(queue);
    program_set_release(&set);
    device_close(device);
    return said;
}

struct file {
    char path[PATH_MAX];
    uint64_t key;
};

static struct file only_match(const char *pattern)
{
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    struct file file = {.key = strtoull(strrchr(found.gl_pathv[0], '-') + 1, NULL, 16)};
    snprintf(file.path, sizeof file.path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return file;
}

static void set_folder(const char *variable, const char *below)
{
    char here[PATH_MAX], path[2 * PATH_MAX];
    assert_non_null(getcwd(here, sizeof here));
    snprintf(path, sizeof path, "%s/%s", here, below);
    setenv(variable, path, true);
}

static int enter_empty_folder(void **state)
{
    (void)state;
    char name[] = "XXXXXX";
    assert_non_null(mkdtemp(name));
    assert_int_equal(chdir(name), 0);
    set_folder("CACHE_DIRECTORY", "cache");
    return 0;
}

static bool is_saved(uint64_t key)
{
    size_t size;
    unsigned char *binary = disk_cache_load(key, &size);
    bool saved = binary != NULL;
    free(binary);
    return saved;
}

/* Saves the binary that says 2 as the one that should say 1, so that run(1) shows which it used. */
static struct file plant_impostor(void)
{
    assert_int_equal(run(2), 2);
    struct file two = only_match("cache/*");
    size_t size;
    unsigned char *binary = disk_cache_load(two.key, &size);
    assert_non_null(binary);
    unlink(two.path);

    assert_int_equal(run(1), 1);
    struct file one = only_match("cache/*");
    disk_cache_save(CACHED_BINARY, one.key, binary, size);
    free(binary);
    return one;
}

static void assert_compiled_and_replaced(const struct file *file)
{
    assert_false(is_saved(file->key));
    assert_int_equal(run(1), 1);
    assert_true(is_saved(file->key));
    assert_string_equal(only_match("cache/*").path, file->path);
}

static void test_a_restart_runs_the_saved_binary(void **state)
{
    (void)state;
    plant_impostor();
    assert_int_equal(run(1), 2);
}

static void test_a_damaged_file_is_replaced(void **state)
{
    (void)state;
    struct file file = plant_impostor();
    FILE *stream = fopen(file.path, "r+");
    fseek(stream, -1, SEEK_END);
    int last = fgetc(stream);
    fseek(stream, -1, SEEK_END);
    fputc(last ^ 1, stream);
    fclose(stream);
    assert_compiled_and_replaced(&file);

    for (off_t size = 2L * SIZE_OF_CHECKSUM; size >= 0; size -= SIZE_OF_CHECKSUM) {
        assert_int_equal(truncate(file.path, size), 0);
        assert_compiled_and_replaced(&file);
    }
}

static void test_a_foreign_file_is_replaced(void **state)
{
    (void)state;
    struct file file = plant_impostor();
    chmod(file.path, 0620);
    assert_compiled_and_replaced(&file);

    if (chown(file.path, geteuid() + 1, (gid_t)-1) == 0) /* only root can */
        assert_compiled_and_replaced(&file);

    unlink(file.path);
    assert_int_equal(run(2), 2);
    assert_int_equal(rename(only_match("cache/*").path, file.path), 0);
    assert_compiled_and_replaced(&file);

    unlink(file.path);
    assert_int_equal(mkfifo(file.path, 0600), 0);
    assert_compiled_and_replaced(&file);
}

static void test_a_binary_that_the_driver_refuses_is_replaced(void **state)
{
    (void)state;
    static const unsigned char nonsense[64] = "no driver made this";
    assert_int_equal(run(1), 1);
    struct file file = only_match("cache/*");
    disk_cache_save(CACHED_BINARY, file.key, nonsense, sizeof nonsense);
    assert_int_equal(run(1), 1);
    size_t size = 0;
    free(disk_cache_load(file.key, &size));
    assert_true(size > sizeof nonsense);
}

static void test_an_unwritable_folder_costs_only_time(void **state)
{
    (void)state;
    fclose(fopen("cache", "w")); /* permissions would not stop root */
    assert_int_equal(run(1), 1);
    assert_int_equal(run(2), 2);
}

static void test_the_key_covers_all_that_the_compiler_sees(void **state)
{
    (void)state;
    struct device_info device = {0};
    char text[2] = "", options[2] = "";
    char *inputs[] = {
        device.name, device.driver_version, device.platform_name, device.platform_version, text,
        options};
    uint64_t plain = disk_cache_key(&device, text, options), previous = plain;
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++) {
        *inputs[i] = 'x';
        uint64_t key = disk_cache_key(&device, text, options);
        assert_true(key != plain && key != previous);
        previous = key;
        *inputs[i] = '\0';
    }
}

static void save_a_byte(uint64_t key)
{
    disk_cache_save(CACHED_BINARY, key, "", 1);
}

static void make_old_file(const char *path, off_t size, time_t when)
{
    fclose(fopen(path, "a"));
    assert_int_equal(truncate(path, size), 0);
    assert_int_equal(utime(path, &(struct utimbuf){when, when}), 0);
}

static void test_the_longest_unused_make_room(void **state)
{
    (void)state;
    save_a_byte(1);
    make_old_file(only_match("cache/*").path, SIZE_OF_CHECKSUM + 1, 1000);
    make_old_file("cache/not-ours", DISK_CACHE_MAX_BYTES, 2000);
    make_old_file("cache/knnd-binary-older", DISK_CACHE_MAX_BYTES / 2, 3000);
    make_old_file("cache/knnd-binary-newer", DISK_CACHE_MAX_BYTES / 2, 4000);
    assert_true(is_saved(1)); /* which uses it */

    save_a_byte(2);
    assert_true(is_saved(1) && is_saved(2));
    assert_string_equal(only_match("cache/*er").path, "cache/knnd-binary-newer");
    assert_int_equal(access("cache/not-ours", F_OK), 0);
}

static mode_t permissions(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & ALLPERMS;
}

static void test_the_environment_names_a_private_folder(void **state)
{
    (void)state;
    umask(0); /* as under systemd */
    set_folder("XDG_CACHE_HOME", "xdg");
    set_folder("HOME", "home");
    save_a_byte(1);
    unsetenv("CACHE_DIRECTORY");
    save_a_byte(2);
    setenv("XDG_CACHE_HOME", "relative", true);
    save_a_byte(3);
    unsetenv("HOME");
    save_a_byte(4);

    assert_int_equal(only_match("cache/*").key, 1);
    assert_int_equal(only_match("xdg/knnd/*").key, 2);
    assert_int_equal(only_match("home/.cache/knnd/*").key, 3);
    assert_false(is_saved(4));
    assert_int_equal(permissions("xdg/knnd"), 0700);
    assert_int_equal(permissions(only_match("xdg/knnd/*").path), 0600);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, enter_empty_folder)
    const struct CMUnitTest tests[] = {
        TEST(test_a_restart_runs_the_saved_binary),
        TEST(test_a_damaged_file_is_replaced),
        TEST(test_a_foreign_file_is_replaced),
        TEST(test_a_binary_that_the_driver_refuses_is_replaced),
        TEST(test_an_unwritable_folder_costs_only_time),
        TEST(test_the_key_covers_all_that_the_compiler_sees),
        TEST(test_the_longest_unused_make_room),
        TEST(test_the_environment_names_a_private_folder), /* last: it takes HOME away */
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
