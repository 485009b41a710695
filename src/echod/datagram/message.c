#include "echod/datagram/message.h"

#include "lib/base/socket.h"

#include <errno.h>
#include <string.h>

enum { LOOPBACK_INDEX = 1 };

static void read_destination(struct datagram *datagram, struct msghdr *header)
{
    struct in_pktinfo ipv4;
    struct in6_pktinfo ipv6;
    datagram->flow.asked = (struct address){ 0 };
    datagram->is_for_many = datagram->came_by_loopback = false;
    if (socket_find_control(header, IPPROTO_IPV6, IPV6_PKTINFO, &ipv6, sizeof ipv6)) {
        datagram->came_by_loopback = ipv6.ipi6_ifindex == LOOPBACK_INDEX;
        bool needs_scope = IN6_IS_ADDR_LINKLOCAL(&ipv6.ipi6_addr);
        datagram->flow.asked =
            (struct address){ ipv6.ipi6_addr, needs_scope ? ipv6.ipi6_ifindex : 0, 0 };
    }
    if (socket_find_control(header, IPPROTO_IP, IP_PKTINFO, &ipv4, sizeof ipv4)) {
        datagram->flow.asked = address_from_socket(&(union socket_address){
            .ipv4 = { .sin_family = AF_INET, .sin_addr = ipv4.ipi_addr } });
        /* A subnet's broadcast shows only in that the two addresses differ. ipi_spec_dst is 0 in a
         * datagram that was queued before IP_PKTINFO was set. */
        datagram->is_for_many =
            ipv4.ipi_spec_dst.s_addr && ipv4.ipi_spec_dst.s_addr != ipv4.ipi_addr.s_addr;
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
    for (unsigned i = 0; i < RECEIVE_BATCH; i++)
        prepare_slot(batch, i);
}

unsigned message_receive(int fd, struct receive_batch *batch, unsigned most)
{
    int result = recvmmsg(fd, batch->headers, most, MSG_DONTWAIT, NULL);
    unsigned count = result > 0 ? (unsigned)result : 0;
    for (unsigned i = 0; i < count; i++) {
        struct msghdr *header = &batch->headers[i].msg_hdr;
        struct datagram *first = &batch->datagrams[i];
        batch->trains[i] = train_received(header, batch->headers[i].msg_len);
        first->flow.peer_size = header->msg_namelen;
        first->flow.came_in_train = batch->trains[i].length > 1;
        first->bytes = batch->bytes[i];
        read_destination(first, header);
        prepare_slot(batch, i);
    }
    return count;
}

static void add_source(struct msghdr *header, const struct address *source)
{
    if (address_is_ipv4(source)) {
        const struct in_pktinfo info = { .ipi_spec_dst.s_addr = source->ip.s6_addr32[3] };
        socket_add_control(header, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else {
        const struct in6_pktinfo info = { source->ip, source->scope };
        socket_add_control(header, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

static bool may_join(const struct flow *a, const struct flow *b)
{
    return a->came_in_train && b->came_in_train && a->peer_size == b->peer_size &&
           memcmp(&a->peer, &b->peer, a->peer_size) == 0 && address_same_ip(&a->asked, &b->asked);
}

/* Makes one message of as many of the replies as form a train, and returns how many that is. */
static unsigned gather(struct msghdr *header, const struct reply *replies, unsigned count)
{
    struct train train = { 0 };
    for (const struct reply *reply = replies;
         reply < replies + count && (reply == replies || may_join(reply->flow, replies->flow)) &&
         train_extend(&train, reply->size);
         reply++) {
        /* The kernel copies one long part faster than many short ones. */
        if (reply > replies && reply->bytes == reply[-1].bytes + reply[-1].size)
            header->msg_iov[header->msg_iovlen - 1].iov_len += reply->size;
        else
            header->msg_iov[header->msg_iovlen++] =
                (struct iovec){ (void *)reply->bytes, reply->size };
    }
    train_describe(&train, header);
    return train.length;
}

/* Returns how many of the replies it has dealt with. That is fewer than all if a train was refused,
 * and `refused` then has its length. */
static unsigned send_trains(int fd, bool is_wildcard, struct reply *replies, unsigned count,
                            bool may_gather, unsigned *refused)
{
    struct mmsghdr headers[REPLY_BATCH];
    struct iovec parts[REPLY_BATCH];
    struct control_data controls[REPLY_BATCH];
    unsigned firsts[REPLY_BATCH + 1] = { 0 };
    unsigned total = 0;
    for (unsigned first = 0; first < count; firsts[++total] = first) {
        const struct flow *flow = replies[first].flow;
        struct msghdr *header = &headers[total].msg_hdr;
        *header = (struct msghdr){ .msg_name = (void *)&flow->peer,
                                   .msg_namelen = flow->peer_size,
                                   .msg_iov = &parts[first],
                                   .msg_control = &controls[total] };
        if (is_wildcard)
            add_source(header, &flow->asked);
        first += gather(header, replies + first, may_gather ? count - first : 1);
    }
    /* sendmmsg stops before a message that it cannot send, and fails if that is the first. */
    for (unsigned done = 0; done < total;) {
        int sent = sendmmsg(fd, headers + done, total - done, MSG_DONTWAIT);
        if (sent > 0) {
            done += (unsigned)sent;
        } else if (firsts[done + 1] - firsts[done] == 1) {
            replies[firsts[done++]].failure = errno;
        } else {
            *refused = firsts[done + 1] - firsts[done];
            return firsts[done];
        }
    }
    return count;
}

void message_send(int fd, bool is_wildcard, struct reply *replies, unsigned count)
{
    for (unsigned done = 0; done < count;) {
        unsigned refused = 0;
        done += send_trains(fd, is_wildcard, replies + done, count - done, true, &refused);
        if (refused)
            done += send_trains(fd, is_wildcard, replies + done, refused, false, &refused);
    }
}
