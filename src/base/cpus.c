#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Zero where the file or the word is missing, or is no number, as in "max". */
static long read_number(const char *directory, const char *name, int word)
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
    return at ? strtol(at, NULL, 10) : 0;
}

static unsigned quota_in(const char *directory)
{
    long quota = read_number(directory, "cpu.max", 0);
    long period = read_number(directory, "cpu.max", 1);
    if (!period) {
        quota = read_number(directory, "cpu.cfs_quota_us", 0);
        period = read_number(directory, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (unsigned)howmany(quota, period) : UINT_MAX;
}

unsigned cpus_cgroup_quota(const char *membership_file, const char *mount_point)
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
            unsigned quota = quota_in(directory);
            tightest = MIN(tightest, quota);
            char *last_slash = strrchr(group, '/');
            if (!last_slash)
                break;
            *last_slash = '\0';
        }
    }
    fclose(file);
    return tightest;
}

unsigned cpus_usable(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    unsigned quota = cpus_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return MIN((unsigned)count, quota);
}
