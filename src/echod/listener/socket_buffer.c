#include "echod/listener/socket_buffer.h"

#include "lib/base/log.h"
#include "lib/base/socket.h"

#include <unistd.h>

/* From Linux 5.14, and not yet in every libc's headers. */
#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif

enum { SEND_BUFFER_LOCKED = 1 };

/* All clients of a UDP socket share its buffers, and a loss in them would be blamed on the network.
 * A reply stays in the send buffer while it waits for a slow link or for ARP, so that one must hold
 * more than a device's queue does. The sizes are limits, and take no memory until they are used. */
static const struct {
    int option;
    long udp_default;
    const char *sysctl;
    const char *remedy;
} buffers[] = {
    { SO_RCVBUF, 4L * MEBIBYTE, "net.core.rmem_max",
      "raise the sysctl net.core.rmem_max, and reload" },
    { SO_SNDBUF, 16L * MEBIBYTE, "net.core.wmem_max",
      "raise the sysctl net.core.wmem_max, and reload" },
};

/* The kernel doubles what it is given, for its bookkeeping, and reports the doubled size. */
static int granted_size(int fd, int option)
{
    return socket_get(fd, SOL_SOCKET, option) / 2;
}

/* A size that was set stops the kernel's tuning. A new socket shows the sizes to start from. */
static void restore_tuning(int fd)
{
    int fresh = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fresh >= 0) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            socket_set(fd, SOL_SOCKET, buffers[i].option, granted_size(fresh, buffers[i].option));
        close(fresh);
    }
    socket_set(fd, SOL_SOCKET, SO_BUF_LOCK, 0);
}

void socket_buffer_set(int fd, enum protocol protocol, long size)
{
    if (size || protocol == PROTOCOL_UDP) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            socket_set(fd, SOL_SOCKET, buffers[i].option,
                       (int)(size ? size : buffers[i].udp_default));
        return;
    }
    int locks = socket_get(fd, SOL_SOCKET, SO_BUF_LOCK);
    if (locks > 0 && locks & SEND_BUFFER_LOCKED)
        restore_tuning(fd);
}

void socket_buffer_set_unsized(int fd)
{
    int fresh = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fresh < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (granted_size(fd, buffers[i].option) == granted_size(fresh, buffers[i].option))
            socket_set(fd, SOL_SOCKET, buffers[i].option, (int)buffers[i].udp_default);
    close(fresh);
}

const char *socket_buffer_remedy(int fd, int option, long size)
{
    size_t i = option == SO_SNDBUF;
    return granted_size(fd, option) < (size ? size : buffers[i].udp_default)
               ? buffers[i].remedy
               : "raise socket_buffer";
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
