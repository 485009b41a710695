#include "base/datagram.h"

#include "base/socket.h"

#include <string.h>

/* An IPv4 datagram on an IPv6 socket brings both kinds. */
union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct in_pktinfo)) + CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

bool datagram_prepare_socket(int fd, bool is_ipv4)
{
    return socket_set(fd, IPPROTO_IP, IP_PKTINFO, 1) &&
           (is_ipv4 || socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1));
}

static void read_destination(struct datagram *datagram, const struct cmsghdr *header)
{
    if (header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_PKTINFO) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        datagram->asked = address_from_socket(&(union socket_address){
            .ipv4 = { .sin_family = AF_INET, .sin_addr = info.ipi_addr } });
        /* Only this shows a subnet's broadcast. It is 0 in what queued before IP_PKTINFO. */
        datagram->is_for_many |=
            info.ipi_spec_dst.s_addr && info.ipi_spec_dst.s_addr != info.ipi_addr.s_addr;
    } else if (header->cmsg_level == IPPROTO_IPV6 && header->cmsg_type == IPV6_PKTINFO) {
        struct in6_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        bool needs_scope = IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr);
        datagram->asked =
            (struct address){ info.ipi6_addr, needs_scope ? info.ipi6_ifindex : 0, 0 };
    }
    datagram->is_for_many |= address_is_group(&datagram->asked);
}

ssize_t datagram_receive(int fd, struct datagram *datagram, void *payload, size_t capacity)
{
    *datagram = (struct datagram){ 0 };
    union control control;
    struct msghdr message = { .msg_name = &datagram->peer,
                              .msg_namelen = sizeof datagram->peer,
                              .msg_iov = &(struct iovec){ payload, capacity },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control };
    ssize_t size = recvmsg(fd, &message, 0);
    if (size < 0)
        return size;
    datagram->peer_size = message.msg_namelen;
    for (struct cmsghdr *each = CMSG_FIRSTHDR(&message); each; each = CMSG_NXTHDR(&message, each))
        read_destination(datagram, each);
    return size;
}

static size_t put_control(union control *control, int level, int type, const void *info,
                          size_t size)
{
    control->header.cmsg_len = CMSG_LEN(size);
    control->header.cmsg_level = level;
    control->header.cmsg_type = type;
    memcpy(control->bytes + CMSG_LEN(0), info, size);
    return CMSG_SPACE(size);
}

static size_t put_source(union control *control, const struct address *source)
{
    if (address_is_ipv4(source)) {
        const struct in_pktinfo info = { .ipi_spec_dst.s_addr = source->ip.s6_addr32[3] };
        return put_control(control, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    }
    const struct in6_pktinfo info = { source->ip, source->scope };
    return put_control(control, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
}

ssize_t datagram_answer(int fd, const struct datagram *datagram, const void *payload, size_t size)
{
    union control control = { .bytes = { 0 } };
    const struct msghdr message = { .msg_name = (void *)&datagram->peer,
                                    .msg_namelen = datagram->peer_size,
                                    .msg_iov = &(struct iovec){ (void *)payload, size },
                                    .msg_iovlen = 1,
                                    .msg_control = &control,
                                    .msg_controllen = put_source(&control, &datagram->asked) };
    return sendmsg(fd, &message, 0);
}
