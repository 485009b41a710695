/* systemd's store of descriptors. Built without libsystemd, it is always empty. */
#pragma once

#include <stdbool.h>

enum { STORE_FIRST_FD = 3 };

/* How many descriptors were passed, or -1 with errno. The caller frees each name and the array. */
int store_passed_descriptors(char ***names);

/* Has systemd keep a copy of fd for the next process, and waits until it has. */
bool store_add(int fd, const char *name);

void store_remove(const char *name);
