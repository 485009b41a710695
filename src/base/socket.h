/* Socket options and queues. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>
#include <sys/un.h>

bool socket_set(int fd, int level, int option, int value);
int socket_get(int fd, int level, int option); /* -1 on failure */
void socket_keep_alive(int fd, nanos idle);

/* Closes it after a failure, and leaves errno as it was. */
void socket_abandon(int fd);

/* Makes the coming close a reset. */
void socket_reset_on_close(int fd);

/* The kernel's queues, in bytes. What is unsent is also unacknowledged. */
int socket_unacknowledged(int fd);
int socket_unsent(int fd);
int socket_unread(int fd);

/* Bytes are on their way to a peer that is still there. */
bool socket_is_delivering(int fd);

struct sockaddr_un socket_unix_address(const char *path);

/* A blocking stream on which no call waits longer than `patience`. -1, with errno. */
int socket_connect_unix(const char *path, nanos patience);
