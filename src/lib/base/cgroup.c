#include "lib/base/cgroup.h"

#include "lib/base/macros.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { TEXT_SIZE = 4096 };

/* The start of the file, after a newline so that each line can be found by one. */
static bool read_text(const char *path, char text[static TEXT_SIZE])
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text + 1, TEXT_SIZE - 2);
    close(fd);
    text[0] = '\n';
    text[1 + MAX(size, 0)] = '\0';
    return size >= 0;
}

/* Word 0 or 1 of the file. Zero if that is missing or is no number, such as "max". */
static long long read_number(const char *directory, const char *name, int word)
{
    char path[2 * PATH_MAX];
    char text[TEXT_SIZE];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    const char *at = read_text(path, text) ? text : NULL;
    if (at && word == 1)
        at = strchr(at, ' ');
    return at ? strtoll(at, NULL, 10) : 0;
}

static unsigned quota_in(const char *directory, void *unused)
{
    long long quota = read_number(directory, "cpu.max", 0);
    long long period = read_number(directory, "cpu.max", 1);
    if (!period) {
        quota = read_number(directory, "cpu.cfs_quota_us", 0);
        period = read_number(directory, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (unsigned)howmany(quota, period) : UINT_MAX;
}

static unsigned memory_in(const char *directory, void *unused)
{
    long long bytes = read_number(directory, "memory.max", 0);
    if (!bytes)
        bytes = read_number(directory, "memory.limit_in_bytes", 0);
    return bytes > 0 ? (unsigned)MIN(bytes / MEBIBYTE, UINT_MAX) : UINT_MAX;
}

/* Asks each of the process's cgroups, and then each ancestor of it. */
static unsigned find_tightest(const char *membership_file, const char *mount_point,
                              unsigned (*limit_in)(const char *directory, void *), void *context)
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
            unsigned limit = limit_in(directory, context);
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
    return find_tightest(membership_file, mount_point, quota_in, NULL);
}

unsigned cgroup_memory_mib(const char *membership_file, const char *mount_point)
{
    return find_tightest(membership_file, mount_point, memory_in, NULL);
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

static unsigned note_statistics(const char *directory, void *found)
{
    char path[2 * PATH_MAX];
    char text[TEXT_SIZE];
    snprintf(path, sizeof path, "%s/memory.stat", directory);
    if (!*(char *)found && strlen(path) < PATH_MAX && read_text(path, text) &&
        strstr(text, "\nsock "))
        memcpy(found, path, strlen(path) + 1);
    return UINT_MAX;
}

void cgroup_find_statistics(const char *membership_file, const char *mount_point,
                            char path[static PATH_MAX])
{
    *path = '\0';
    find_tightest(membership_file, mount_point, note_statistics, path);
}

long long cgroup_socket_bytes(const char *statistics)
{
    char text[TEXT_SIZE];
    const char *line = read_text(statistics, text) ? strstr(text, "\nsock ") : NULL;
    return line ? strtoll(strchr(line, ' '), NULL, 10) : -1;
}

long long cgroup_own_bytes(void)
{
    char text[TEXT_SIZE];
    char *rest = read_text("/proc/self/statm", text) ? strchr(text, ' ') : NULL;
    if (!rest)
        return -1;
    long long resident = strtoll(rest, &rest, 10);
    return (resident - strtoll(rest, NULL, 10)) * sysconf(_SC_PAGESIZE);
}
