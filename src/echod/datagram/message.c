#include "echod/datagram/message.h"

#include <errno.h>
#include <string.h>

enum { LOOPBACK_INDEX = 1 };

static void read_destination(struct datagram *datagram, const struct cmsghdr *header)
{
    if (header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_PKTINFO) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        datagram->flow.asked = address_from_socket(&(union socket_address){
            .ipv4 = { .sin_family = AF_INET, .sin_addr = info.ipi_addr } });
        /* A subnet's broadcast shows only in that the two addresses differ. ipi_spec_dst is 0 in a
         * datagram that was queued before IP_PKTINFO was set. */
        datagram->is_for_many |=
            info.ipi_spec_dst.s_addr && info.ipi_spec_dst.s_addr != info.ipi_addr.s_addr;
    } else if (header->cmsg_level == IPPROTO_IPV6 && header->cmsg_type == IPV6_PKTINFO) {
        struct in6_pktinfo info;
        memcpy(&info, CMSG_DATA(header), sizeof info);
        datagram->came_by_loopback = info.ipi6_ifindex == LOOPBACK_INDEX;
        bool needs_scope = IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr);
        datagram->flow.asked =
            (struct address){ info.ipi6_addr, needs_scope ? info.ipi6_ifindex : 0, 0 };
    }
    datagram->is_for_many |= address_is_group(&datagram->flow.asked);
}

static void prepare_slot(struct receive_batch *batch, unsigned i)
{
    batch->parts[i] = (struct iovec){ batch->bytes[i], DATAGRAM_SIZE_MAX };
    batch->headers[i].msg_hdr = (struct msghdr){ .msg_name = &batch->datagrams[i].flow.peer,
                                                 .msg_namelen = sizeof(union socket_address),
                                                 .msg_iov = &batch->parts[i],
                                                 .msg_iovlen = 1,
                                                 .msg_control = &batch->controls[i],
                                                 .msg_controllen = sizeof batch->controls[i] };
}

void message_prepare_batch(struct receive_batch *batch)
{
    for (unsigned i = 0; i < DATAGRAM_BATCH; i++)
        prepare_slot(batch, i);
}

unsigned message_receive(int fd, struct receive_batch *batch)
{
    int result = recvmmsg(fd, batch->headers, DATAGRAM_BATCH, MSG_DONTWAIT, NULL);
    unsigned count = result > 0 ? (unsigned)result : 0;
    for (unsigned i = 0; i < count; i++) {
        struct msghdr *header = &batch->headers[i].msg_hdr;
        struct datagram *datagram = &batch->datagrams[i];
        datagram->flow.peer_size = header->msg_namelen;
        datagram->flow.asked = (struct address){ 0 };
        datagram->is_for_many = datagram->came_by_loopback = false;
        datagram->bytes = batch->bytes[i];
        datagram->size = batch->headers[i].msg_len;
        for (struct cmsghdr *each = CMSG_FIRSTHDR(header); each; each = CMSG_NXTHDR(header, each))
            read_destination(datagram, each);
        prepare_slot(batch, i);
    }
    return count;
}

static size_t put_control(struct control_data *control, int level, int type, const void *info,
                          size_t size)
{
    *control = (struct control_data){ 0 };
    const struct cmsghdr header = { .cmsg_len = CMSG_LEN(size),
                                    .cmsg_level = level,
                                    .cmsg_type = type };
    memcpy(control->bytes, &header, sizeof header);
    memcpy(control->bytes + CMSG_LEN(0), info, size);
    return CMSG_SPACE(size);
}

static size_t put_source(struct control_data *control, const struct address *source)
{
    if (address_is_ipv4(source)) {
        const struct in_pktinfo info = { .ipi_spec_dst.s_addr = source->ip.s6_addr32[3] };
        return put_control(control, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    }
    const struct in6_pktinfo info = { source->ip, source->scope };
    return put_control(control, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
}

void message_send(int fd, bool is_wildcard, struct reply *replies, unsigned count)
{
    struct mmsghdr headers[DATAGRAM_BATCH];
    struct iovec parts[DATAGRAM_BATCH];
    struct control_data controls[DATAGRAM_BATCH];
    for (unsigned i = 0; i < count; i++) {
        const struct flow *flow = replies[i].flow;
        replies[i].failure = 0;
        parts[i] = (struct iovec){ (void *)replies[i].bytes, replies[i].size };
        headers[i].msg_hdr = (struct msghdr){ .msg_name = (void *)&flow->peer,
                                              .msg_namelen = flow->peer_size,
                                              .msg_iov = &parts[i],
                                              .msg_iovlen = 1 };
        if (is_wildcard) {
            headers[i].msg_hdr.msg_control = &controls[i];
            headers[i].msg_hdr.msg_controllen = put_source(&controls[i], &flow->asked);
        }
    }
    /* sendmmsg stops before a datagram that it cannot send, and fails if that is the first. */
    for (unsigned done = 0; done < count;) {
        int sent = sendmmsg(fd, headers + done, count - done, MSG_DONTWAIT);
        if (sent > 0)
            done += (unsigned)sent;
        else
            replies[done++].failure = errno;
    }
}
