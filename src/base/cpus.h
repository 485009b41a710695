#pragma once

/* The CPUs that this process may use: its affinity, capped by the quota of its cgroup. */
unsigned cpus_usable(void);

/* The tightest quota, in whole CPUs, along a cgroup list such as /proc/self/cgroup. */
unsigned cpus_cgroup_quota(const char *membership_file, const char *mount_point);
