/* Memory limits and CPU quotas, in control groups made of plain files. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/resources.h"

#define TEMPLATE "/tmp/knnd-cgroup-XXXXXX"

static char folder[sizeof TEMPLATE];

static int enter_folder(void **state)
{
    (void)state;
    memcpy(folder, TEMPLATE, sizeof folder);
    return mkdtemp(folder) == NULL || chdir(folder) != 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return chdir("/") != 0 || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0;
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static uint64_t limit(void)
{
    return cgroup_memory_limit("membership", ".");
}

static void the_least_limit_above_a_service_counts(void **state)
{
    (void)state;
    assert_int_equal(limit(), UINT64_MAX);
    put("membership", "0::/system.slice/knnd.service\n");
    mkdir("system.slice", S_IRWXU);
    mkdir("system.slice/knnd.service", S_IRWXU);
    put("system.slice/knnd.service/memory.max", "max\n");
    assert_int_equal(limit(), UINT64_MAX);
    put("system.slice/memory.max", "8589934592\n");
    assert_int_equal(limit(), 8589934592);
    put("system.slice/knnd.service/memory.max", "17179869184\n");
    assert_int_equal(limit(), 8589934592);
    put("system.slice/knnd.service/memory.max", "4096\n");
    assert_int_equal(limit(), 4096);
}

static void a_container_has_its_limit_at_the_root(void **state)
{
    (void)state;
    put("membership", "0::/\n");
    put("memory.max", "8192\n");
    assert_int_equal(limit(), 8192);
}

static void version_1_has_a_hierarchy_for_memory(void **state)
{
    (void)state;
    put("membership", "5:cpu,cpuacct:/other\n4:memory:/jobs/unseen\n0::/\n");
    mkdir("memory", S_IRWXU);
    mkdir("memory/other", S_IRWXU);
    put("memory/other/memory.limit_in_bytes", "4096\n");
    put("memory/memory.limit_in_bytes", "16384\n");
    assert_int_equal(limit(), 16384);
}

static uint64_t cores(void)
{
    return cgroup_cpu_limit("membership", ".");
}

static void the_least_quota_counts_and_is_rounded_up(void **state)
{
    (void)state;
    put("membership", "0::/pods/ours\n");
    mkdir("pods", S_IRWXU);
    mkdir("pods/ours", S_IRWXU);
    put("pods/ours/cpu.max", "max 100000\n");
    assert_int_equal(cores(), UINT64_MAX);
    put("pods/cpu.max", "250000 100000\n");
    assert_int_equal(cores(), 3);
    put("pods/ours/cpu.max", "200000 50000\n");
    assert_int_equal(cores(), 3);
    put("pods/ours/cpu.max", "1000 100000\n");
    assert_int_equal(cores(), 1);
}

static void version_1_has_a_quota_and_a_period(void **state)
{
    (void)state;
    mkdir("cpu", S_IRWXU);
    mkdir("cpu/ours", S_IRWXU);
    mkdir("cpu/other", S_IRWXU);
    put("cpu/cpu.cfs_quota_us", "-1\n");
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/ours/cpu.cfs_quota_us", "200000\n");
    put("cpu/ours/cpu.cfs_period_us", "50000\n");
    put("membership", "3:cpuset:/ours\n2:cpuacct:/ours\n1:cpu:/other\n0::/\n");
    assert_int_equal(cores(), UINT64_MAX);
    put("membership", "2:cpu,cpuacct:/ours/unseen\n");
    assert_int_equal(cores(), 4);
    put("membership", "2:cpuacct,cpu:/ours\n");
    assert_int_equal(cores(), 4);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_least_limit_above_a_service_counts),
        TEST(a_container_has_its_limit_at_the_root),
        TEST(version_1_has_a_hierarchy_for_memory),
        TEST(the_least_quota_counts_and_is_rounded_up),
        TEST(version_1_has_a_quota_and_a_period),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
