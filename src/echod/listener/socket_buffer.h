/* The key socket_buffer: the size of the kernel's two buffers for a socket. */
#pragma once

#include "echod/settings/settings.h"

/* A size of 0 gives the socket the default again, if it had another size. */
void socket_buffer_set(int fd, enum protocol, long size);

/* For an activated UDP socket: gives echod's default to each buffer that its unit has not sized. */
void socket_buffer_set_unsized(int fd);

/* How to enlarge SO_RCVBUF or SO_SNDBUF of a UDP socket whose socket_buffer is `size`. */
const char *socket_buffer_remedy(int fd, int option, long size);

/* Warns if the kernel has granted less than `size`, and names the sysctl that caps it. */
void socket_buffer_check(int fd, long size, const char *listener_name);
