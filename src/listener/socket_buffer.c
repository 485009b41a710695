#include "listener/socket_buffer.h"

#include "base/log.h"
#include "base/socket.h"

#include <unistd.h>

/* From Linux 5.14, and not yet in every libc's headers. */
#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif

/* A burst must not be lost in echod and blamed on the network. net.core.rmem_max caps this. */
enum { UDP_RECEIVE_BUFFER = 4 * MEBIBYTE };

enum { SEND_BUFFER_LOCKED = 1 };

static const struct {
    int option;
    const char *sysctl;
} buffers[] = { { SO_RCVBUF, "net.core.rmem_max" }, { SO_SNDBUF, "net.core.wmem_max" } };

/* The kernel doubles what it is given, for its bookkeeping, and reports the doubled size. */
static int granted_size(int fd, int option)
{
    return socket_get(fd, SOL_SOCKET, option) / 2;
}

/* A size that was set stops the kernel's tuning. A new socket shows the sizes to start from. */
static void restore_defaults(int fd, enum protocol protocol)
{
    int fresh =
        socket(AF_INET, (protocol == PROTOCOL_TCP ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0);
    if (fresh >= 0) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            socket_set(fd, SOL_SOCKET, buffers[i].option, granted_size(fresh, buffers[i].option));
        close(fresh);
    }
    socket_set(fd, SOL_SOCKET, SO_BUF_LOCK, 0);
}

void socket_buffer_set(int fd, enum protocol protocol, long size)
{
    if (size) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            socket_set(fd, SOL_SOCKET, buffers[i].option, (int)size);
        return;
    }
    int locks = socket_get(fd, SOL_SOCKET, SO_BUF_LOCK);
    if (locks > 0 && locks & SEND_BUFFER_LOCKED)
        restore_defaults(fd, protocol);
    if (protocol == PROTOCOL_UDP)
        socket_set(fd, SOL_SOCKET, SO_RCVBUF, UDP_RECEIVE_BUFFER);
}

void socket_buffer_check(int fd, long size, const char *listener_name)
{
    for (size_t i = 0; size && i < COUNT_OF(buffers); i++) {
        int granted = granted_size(fd, buffers[i].option);
        if (granted < size)
            log_warning("the kernel grants less than socket_buffer",
                        field_text("listener", listener_name), field_number("socket_buffer", size),
                        field_number("granted", granted), field_text("sysctl", buffers[i].sysctl));
    }
}
