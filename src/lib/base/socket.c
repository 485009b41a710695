#include "lib/base/socket.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

bool socket_set(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

int socket_get(int fd, int level, int option)
{
    int value;
    socklen_t size = sizeof value;
    return getsockopt(fd, level, option, &value, &size) == 0 ? value : -1;
}

/* The kernel's own nine probes, 75 s apart, would outlast a short idle time many times over. */
void socket_keep_alive(int fd, nanos idle)
{
    enum { PROBES = 3 };
    int seconds = (int)howmany(idle, SECOND);
    socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, howmany(seconds, PROBES));
    socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
    socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool socket_find_control(struct msghdr *header, int level, int type, void *data, size_t size)
{
    for (struct cmsghdr *each = CMSG_FIRSTHDR(header); each; each = CMSG_NXTHDR(header, each)) {
        if (each->cmsg_level == level && each->cmsg_type == type &&
            each->cmsg_len >= CMSG_LEN(size)) {
            memcpy(data, CMSG_DATA(each), size);
            return true;
        }
    }
    return false;
}

void socket_add_control(struct msghdr *header, int level, int type, const void *data, size_t size)
{
    const struct cmsghdr head = { .cmsg_len = CMSG_LEN(size),
                                  .cmsg_level = level,
                                  .cmsg_type = type };
    char *end = (char *)header->msg_control + header->msg_controllen;
    memset(end, 0, CMSG_SPACE(size));
    memcpy(end, &head, sizeof head);
    memcpy(end + CMSG_LEN(0), data, size);
    header->msg_controllen += CMSG_SPACE(size);
}

void socket_abandon(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
}

void socket_reset_on_close(int fd)
{
    const struct linger at_once = { .l_onoff = 1 };
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

static int queue_length(int fd, unsigned long queue)
{
    int bytes;
    return ioctl(fd, queue, &bytes) == 0 ? bytes : QUEUE_UNKNOWN;
}

int socket_unacknowledged(int fd)
{
    return queue_length(fd, SIOCOUTQ);
}

int socket_unsent(int fd)
{
    return queue_length(fd, SIOCOUTQNSD);
}

int socket_unread(int fd)
{
    return queue_length(fd, SIOCINQ);
}

struct receive_buffer socket_receive_buffer(int fd)
{
    uint32_t facts[SK_MEMINFO_VARS] = { 0 };
    socklen_t size = sizeof facts;
    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, facts, &size);
    return (struct receive_buffer){ facts[SK_MEMINFO_RCVBUF], facts[SK_MEMINFO_RMEM_ALLOC],
                                    facts[SK_MEMINFO_DROPS] };
}

/* SO_ERROR cannot tell that a connection is over: it also reports errors that TCP outlives. */
struct tcp_facts socket_tcp_facts(int fd)
{
    struct tcp_info info = { 0 };
    socklen_t size = sizeof info;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return (struct tcp_facts){ .is_closed = info.tcpi_state == TCP_CLOSE,
                               .rtt_ms = info.tcpi_rtt / 1000.0,
                               .retransmits = info.tcpi_total_retrans,
                               .since_last_input = info.tcpi_last_data_recv * MILLISECOND };
}

struct sockaddr_un socket_unix_address(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return address;
}

int socket_connect_unix(const char *path, nanos timeout)
{
    const struct sockaddr_un address = socket_unix_address(path);
    const struct timeval limit = clock_timeval(timeout);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    socket_abandon(fd);
    return -1;
}
