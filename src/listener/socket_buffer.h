/* The key socket_buffer: the size of the kernel's two buffers for a socket. */
#pragma once

#include "settings/settings.h"

/* A size of 0 gives the socket the default again, if it had another size. */
void socket_buffer_set(int fd, enum protocol, long size);

/* Warns if the kernel has granted less than `size`, and names the sysctl that caps it. */
void socket_buffer_check(int fd, long size, const char *listener_name);
