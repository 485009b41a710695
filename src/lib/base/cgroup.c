#include "lib/base/cgroup.h"

#include "lib/base/macros.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Word 0 or 1 of the file's first line. Zero if that is missing or is no number, such as "max". */
static long long read_number(const char *directory, const char *name, int word)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char line[64];
    const char *at = fgets(line, sizeof line, file);
    fclose(file);
    if (at && word == 1)
        at = strchr(at, ' ');
    return at ? strtoll(at, NULL, 10) : 0;
}

static unsigned quota_in(const char *directory)
{
    long long quota = read_number(directory, "cpu.max", 0);
    long long period = read_number(directory, "cpu.max", 1);
    if (!period) {
        quota = read_number(directory, "cpu.cfs_quota_us", 0);
        period = read_number(directory, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (unsigned)howmany(quota, period) : UINT_MAX;
}

static unsigned memory_in(const char *directory)
{
    long long bytes = read_number(directory, "memory.max", 0);
    if (!bytes)
        bytes = read_number(directory, "memory.limit_in_bytes", 0);
    return bytes > 0 ? (unsigned)MIN(bytes / MEBIBYTE, UINT_MAX) : UINT_MAX;
}

static unsigned find_tightest(const char *membership_file, const char *mount_point,
                              unsigned (*limit_in)(const char *directory))
{
    unsigned tightest = UINT_MAX;
    FILE *file = fopen(membership_file, "re");
    if (!file)
        return tightest;

    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        /* ID:CONTROLLERS:PATH, where version 1 mounts each set of controllers apart. */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        while (group) {
            char directory[PATH_MAX];
            snprintf(directory, sizeof directory, "%s/%s%s", mount_point, controllers, group);
            unsigned limit = limit_in(directory);
            tightest = MIN(tightest, limit);
            char *last_slash = strrchr(group, '/');
            if (!last_slash)
                break;
            *last_slash = '\0';
        }
    }
    fclose(file);
    return tightest;
}

unsigned cgroup_cpu_quota(const char *membership_file, const char *mount_point)
{
    return find_tightest(membership_file, mount_point, quota_in);
}

unsigned cgroup_memory_mib(const char *membership_file, const char *mount_point)
{
    return find_tightest(membership_file, mount_point, memory_in);
}

unsigned cgroup_usable_cpus(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    unsigned quota = cgroup_cpu_quota(CGROUP_MEMBERSHIP, CGROUP_MOUNT_POINT);
    return MIN((unsigned)count, quota);
}
