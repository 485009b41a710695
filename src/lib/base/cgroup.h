/* How much of the machine this process may use, under cgroups of version 1 or 2. */
#pragma once

#include <limits.h>

#define CGROUP_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_MOUNT_POINT "/sys/fs/cgroup"

/* The process's CPU affinity, capped by the quota of its cgroup. */
unsigned cgroup_usable_cpus(void);

/* The tightest limit among a process's cgroups and their ancestors. UINT_MAX: there is none. */
unsigned cgroup_cpu_quota(const char *membership_file, const char *mount_point);
unsigned cgroup_memory_mib(const char *membership_file, const char *mount_point);

/* The memory.stat of the process's cgroup of version 2, or of the nearest ancestor that has one.
 * The path is empty if there is none. */
void cgroup_find_statistics(const char *membership_file, const char *mount_point,
                            char path[static PATH_MAX]);

/* What the sockets' buffers take, by that file, and what the process itself has that no file backs.
 * These allocate nothing. Negative: the figure cannot be read. */
long long cgroup_socket_bytes(const char *statistics);
long long cgroup_own_bytes(void);
