#include "lib/base/train.h"

#include "lib/base/socket.h"

#include <netinet/in.h>
#include <netinet/udp.h>

/* Not yet in every libc's headers. */
#ifndef UDP_GRO
#define UDP_SEGMENT 103
#define UDP_GRO 104
#endif

void train_receive_whole(int fd)
{
    socket_set(fd, IPPROTO_UDP, UDP_GRO, 1);
}

struct train train_received(struct msghdr *header, size_t size)
{
    int each;
    if (!socket_find_control(header, IPPROTO_UDP, UDP_GRO, &each, sizeof each))
        return (struct train){ size, size, 1 };
    return (struct train){ size, (size_t)each, (unsigned)howmany(size, (size_t)each) };
}

bool train_can_be_sent(int fd)
{
    return socket_get(fd, IPPROTO_UDP, UDP_SEGMENT) >= 0;
}

void train_describe(const struct train *train, struct msghdr *header)
{
    uint16_t each = (uint16_t)train->datagram_size;
    if (train->length > 1)
        socket_add_control(header, IPPROTO_UDP, UDP_SEGMENT, &each, sizeof each);
}
