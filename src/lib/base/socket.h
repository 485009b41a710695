/* Socket options and queues. */
#pragma once

#include "lib/base/clock.h"

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

bool socket_set(int fd, int level, int option, int value);
int socket_get(int fd, int level, int option); /* -1 on failure */
void socket_keep_alive(int fd, nanos idle);

/* Copies the data of a control message that recvmsg has filled in. False: there is none. */
bool socket_find_control(struct msghdr *, int level, int type, void *data, size_t size);

/* Appends a control message for sendmsg. msg_control must have room beyond msg_controllen. */
void socket_add_control(struct msghdr *, int level, int type, const void *data, size_t size);

/* Closes the socket after a failure, and leaves errno as it was. */
void socket_abandon(int fd);

/* Makes the coming close a reset. */
void socket_reset_on_close(int fd);

/* The kernel's queues, in bytes. What is unsent is also unacknowledged.
 * Some kernels, such as gVisor, cannot tell, and that is not the same as an empty queue. */
enum { QUEUE_UNKNOWN = -1 };
int socket_unacknowledged(int fd);
int socket_unsent(int fd);
int socket_unread(int fd);

/* A UDP socket's receive buffer. All is 0 where the kernel does not say. */
struct receive_buffer {
    uint32_t size;
    uint32_t used;
    uint32_t drops; /* datagrams, for lack of room or for another cause; it wraps */
};

struct receive_buffer socket_receive_buffer(int fd);

/* What TCP knows of a connection. All is 0 where the kernel does not say. */
struct tcp_facts {
    bool is_closed; /* reset, timed out, or ended by both sides */
    double rtt_ms;
    unsigned retransmits;
    nanos since_last_input;
};

struct tcp_facts socket_tcp_facts(int fd);

struct sockaddr_un socket_unix_address(const char *path);

/* A blocking stream on which no call waits longer than `timeout`. -1, with errno. */
int socket_connect_unix(const char *path, nanos timeout);
