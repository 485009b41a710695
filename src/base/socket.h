/* Socket options and queues. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

bool socket_set(int fd, int level, int option, int value);
void socket_keep_alive(int fd, nanos idle);

/* Bytes that the peer has not acknowledged, and bytes that wait to be read. */
int socket_unacknowledged(int fd);
int socket_unread(int fd);
