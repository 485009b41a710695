/* How much of the machine this process may use, under cgroups of version 1 or 2. */
#pragma once

#define CGROUP_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_MOUNT_POINT "/sys/fs/cgroup"

/* The process's CPU affinity, capped by the quota of its cgroup. */
unsigned cgroup_usable_cpus(void);

/* The tightest limit among a process's cgroups and their ancestors. UINT_MAX: there is none. */
unsigned cgroup_cpu_quota(const char *membership_file, const char *mount_point);
unsigned cgroup_memory_mib(const char *membership_file, const char *mount_point);
