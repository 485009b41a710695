#include "lib/base/cgroup.h"

#include "scratch.h"
#include "suites.h"

#include <limits.h>
#include <sched.h>

static unsigned quota_of(const char *membership)
{
    scratch_write("membership", membership);
    return cgroup_cpu_quota("membership", "cgroup");
}

static const struct {
    const char *cpu_max;
    unsigned cpus;
} quotas[] = {
    { "200000 100000\n", 2 },   { "150000 100000\n", 2 },   { "1000 100000\n", 1 },
    { "200000 50000\n", 4 },    { "200000 0\n", UINT_MAX }, { "max 100000\n", UINT_MAX },
    { "nonsense\n", UINT_MAX }, { "", UINT_MAX },
};

START_TEST(a_quota_is_rounded_up_to_whole_cpus)
{
    scratch_write("cgroup/echod/cpu.max", quotas[_i].cpu_max);
    ck_assert_uint_eq(quota_of("0::/echod\n"), quotas[_i].cpus);
}
END_TEST

START_TEST(the_tightest_ancestor_counts)
{
    scratch_write("cgroup/cpu.max", "800000 100000\n");
    scratch_write("cgroup/pod/cpu.max", "300000 100000\n");
    scratch_write("cgroup/pod/echod/cpu.max", "500000 100000\n");
    scratch_write("cgroup/pod/other/cpu.max", "100000 100000\n");
    ck_assert_uint_eq(quota_of("0::/pod/echod\n"), 3);
}
END_TEST

START_TEST(a_container_finds_its_quota_at_the_root)
{
    scratch_write("cgroup/cpu.max", "300000 100000\n");
    ck_assert_uint_eq(quota_of("0::/\n"), 3);
    ck_assert_uint_eq(quota_of("0::/a/path/of/the/host\n"), 3);
}
END_TEST

START_TEST(the_memory_limit_is_read_from_either_version)
{
    scratch_write("membership", "0::/pod/echod\n");
    scratch_write("cgroup/pod/echod/memory.max", "max\n");
    ck_assert_uint_eq(cgroup_memory_mib("membership", "cgroup"), UINT_MAX);
    scratch_write("cgroup/pod/memory.max", "268435456\n");
    ck_assert_uint_eq(cgroup_memory_mib("membership", "cgroup"), 256);

    scratch_write("membership", "5:memory:/echod\n");
    scratch_write("cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    ck_assert_uint_eq(cgroup_memory_mib("membership", "cgroup"), UINT_MAX);
    scratch_write("cgroup/memory/echod/memory.limit_in_bytes", "67108864\n");
    ck_assert_uint_eq(cgroup_memory_mib("membership", "cgroup"), 64);
}
END_TEST

START_TEST(version_1_is_read_from_the_cpu_controller)
{
    const char *membership = "5:memory:/echod\n4:cpu,cpuacct:/echod\n0::/\n";
    scratch_write("cgroup/cpu,cpuacct/echod/cpu.cfs_period_us", "100000\n");
    scratch_write("cgroup/cpu,cpuacct/echod/cpu.cfs_quota_us", "250000\n");
    ck_assert_uint_eq(quota_of(membership), 3);

    scratch_write("cgroup/cpu,cpuacct/echod/cpu.cfs_quota_us", "-1\n");
    ck_assert_uint_eq(quota_of(membership), UINT_MAX);
}
END_TEST

START_TEST(without_a_readable_membership_there_is_no_quota)
{
    ck_assert_uint_eq(cgroup_cpu_quota("missing", "cgroup"), UINT_MAX);
    ck_assert_uint_eq(quota_of("no colons\n\n0:\n"), UINT_MAX);
}
END_TEST

START_TEST(affinity_bounds_the_usable_cpus)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    ck_assert_uint_eq(cgroup_usable_cpus(), 1);
}
END_TEST

Suite *cgroup_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("cgroup", &tests);
    scratch_use(tests);
    add_table_test(tests, a_quota_is_rounded_up_to_whole_cpus, quotas);
    tcase_add_test(tests, the_tightest_ancestor_counts);
    tcase_add_test(tests, a_container_finds_its_quota_at_the_root);
    tcase_add_test(tests, version_1_is_read_from_the_cpu_controller);
    tcase_add_test(tests, without_a_readable_membership_there_is_no_quota);
    tcase_add_test(tests, affinity_bounds_the_usable_cpus);
    tcase_add_test(tests, the_memory_limit_is_read_from_either_version);
    return suite;
}
