#include "echoprobe/net/wire.h"

#include "lib/base/macros.h"
#include "lib/base/socket.h"
#include "lib/tls/dtls.h"
#include "lib/tls/session.h"

#include <errno.h>
#include <limits.h>
#include <linux/errqueue.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    RECEIVE_BUFFER_SIZE = 8 * MEBIBYTE,
    DATAGRAM_OVERHEAD = 1024, /* about what the kernel charges to the buffer, beyond the payload */
    FIRST_SEGMENT_SIZE = 32,  /* It ends well before the server's name. */
};

#define SPLIT_PAUSE (100 * MILLISECOND)

void wire_prepare_datagrams(int fd, bool is_ipv4)
{
    /* SO_RCVBUFFORCE goes beyond net.core.rmem_max, but only root may use it. */
    if (!socket_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_SIZE))
        socket_set(fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_SIZE);
    /* Without this, the kernel keeps "host unreachable" and "no route" to itself. */
    socket_set(fd, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_RECVERR : IPV6_RECVERR, 1);
}

union control_room {
    struct cmsghdr aligned;
    char bytes[256];
};

/* The queue must be emptied, or the socket would stay ready. */
static void empty_error_queue(struct wire *wire)
{
    for (;;) {
        union control_room room;
        struct msghdr header = { .msg_control = &room, .msg_controllen = sizeof room };
        if (recvmsg(wire->fd, &header, MSG_ERRQUEUE) < 0)
            return;
        struct sock_extended_err error = { 0 };
        if (CMSG_FIRSTHDR(&header))
            memcpy(&error, CMSG_DATA(CMSG_FIRSTHDR(&header)), sizeof error);
        if (error.ee_errno == EMSGSIZE) {
            wire->reported_mtu = error.ee_info;
            wire->is_own_mtu = error.ee_origin == SO_EE_ORIGIN_LOCAL;
        }
    }
}

/* After a failed call. A route that has worked before may come back, as TCP would assume too. */
static bool is_loss_of_one_datagram(struct wire *wire)
{
    int cause = errno;
    if (!wire->is_datagram || cause == EAGAIN)
        return false;
    empty_error_queue(wire);
    errno = cause;
    return cause == EMSGSIZE || cause == ENOBUFS ||
           (wire->first_size > 0 && (cause == EHOSTUNREACH || cause == ENETUNREACH));
}

/* To look costs a system call, but a full buffer stays over a quarter full for many reads. */
static struct receive_buffer look_at_buffer(struct wire *wire)
{
    const struct receive_buffer buffer = socket_receive_buffer(wire->fd);
    wire->has_been_full |= buffer.used > buffer.size / 4;
    wire->bytes_until_look = (ssize_t)(buffer.size / 8);
    return buffer;
}

void wire_use_trains(struct wire *wire, size_t count, size_t size)
{
    wire->sends_trains = train_can_be_sent(wire->fd);
    wire->takes_trains = count <= look_at_buffer(wire).size / (2 * size + DATAGRAM_OVERHEAD);
    if (wire->takes_trains)
        train_receive_whole(wire->fd);
}

/* The kernel grows the buffer to fit a low-water mark. SO_RCVBUF would end its tuning. */
void wire_widen_window(const struct wire *wire, size_t size)
{
    socket_set(wire->fd, SOL_SOCKET, SO_RCVLOWAT, (int)MIN(size, INT_MAX / 2) * 2);
    socket_set(wire->fd, SOL_SOCKET, SO_RCVLOWAT, 1);
}

static ssize_t take_result(const struct socket_transfer **done)
{
    ssize_t result = (*done)->result;
    *done = NULL;
    if (result < 0)
        errno = (int)-result;
    return MAX(result, -1);
}

static ssize_t receive(struct wire *wire, struct iovec room_for_bytes)
{
    union control_room room;
    struct msghdr header = { .msg_iov = &room_for_bytes, .msg_iovlen = 1 };
    ssize_t size;
    if (wire->done_receive) {
        size = take_result(&wire->done_receive);
    } else if (wire->sees_fragments || wire->takes_trains) {
        header.msg_control = &room;
        header.msg_controllen = sizeof room;
        size = recvmsg(wire->fd, &header, 0);
    } else {
        size = recv(wire->fd, room_for_bytes.iov_base, room_for_bytes.iov_len, 0);
    }
    wire->was_fragmented = size >= 0 && wire->sees_fragments && CMSG_FIRSTHDR(&header);
    if (size >= 0)
        wire->train = train_received(&header, (size_t)size);
    return size;
}

ssize_t wire_receive(struct wire *wire, char *bytes, size_t capacity)
{
    ssize_t size = receive(wire, (struct iovec){ bytes, capacity });
    if (size < 0 && is_loss_of_one_datagram(wire))
        errno = EAGAIN;
    if (size > 0 && wire->first_size == 0) {
        wire->first_size = MIN((size_t)size, sizeof wire->first_bytes);
        memcpy(wire->first_bytes, bytes, wire->first_size);
    }
    if (size >= 0 && wire->is_datagram && (wire->bytes_until_look -= size + DATAGRAM_OVERHEAD) < 0)
        look_at_buffer(wire);
    wire->has_ended |= size == 0 && !wire->is_datagram;
    return size;
}

ssize_t wire_send(struct wire *wire, const char *bytes, size_t size)
{
    if (wire->splits_first_write) {
        wire->splits_first_write = false;
        wire->resumes_at = clock_now() + SPLIT_PAUSE;
        return send(wire->fd, bytes, MIN(size, FIRST_SEGMENT_SIZE), 0);
    }
    if (wire->resumes_at && clock_now() < wire->resumes_at) {
        errno = EAGAIN;
        return -1;
    }
    wire->resumes_at = 0;
    wire->last_sent_size = size;
    /* The first error may be about an earlier datagram. */
    for (int i = 0; i < 2; i++) {
        ssize_t sent =
            wire->done_send ? take_result(&wire->done_send) : send(wire->fd, bytes, size, 0);
        if (sent >= 0 || !is_loss_of_one_datagram(wire))
            return sent;
    }
    return (ssize_t)size;
}

ssize_t wire_send_train(struct wire *wire, const char *bytes, const struct train *train)
{
    union control_room room;
    struct msghdr header = { .msg_iov = &(struct iovec){ (void *)bytes, train->size },
                             .msg_iovlen = 1,
                             .msg_control = &room };
    train_describe(train, &header);
    ssize_t sent = sendmsg(wire->fd, &header, 0);
    /* From the MTU, a device without checksum offload, and a firewall that sees one long packet. */
    bool is_refused = errno == EINVAL || errno == EIO || errno == EPERM;
    if (sent >= 0 || (!is_refused && !is_loss_of_one_datagram(wire)))
        return sent;
    wire->sends_trains = false;
    return 0;
}

struct wire_drops wire_count_drops(struct wire *wire)
{
    uint32_t drops = wire->is_datagram ? look_at_buffer(wire).drops : 0;
    return wire->has_been_full ? (struct wire_drops){ drops, 0 } : (struct wire_drops){ 0, drops };
}

/* OpenSSL ends a session over an empty datagram, and over some damaged records. */
static size_t keep_plausible_records(const struct wire *wire, char *bytes, size_t total)
{
    size_t kept = 0;
    for (size_t at = 0, size; (size = dtls_record_size(bytes + at, total - at)); at += size) {
        if (dtls_is_plausible(wire->tls, DTLS_HANDSHAKE_MTU, bytes + at, size)) {
            memmove(bytes + kept, bytes + at, size);
            kept += size;
        }
    }
    return kept;
}

static int read_for_tls(BIO *bio, char *bytes, int capacity)
{
    struct wire *wire = BIO_get_data(bio);
    ssize_t size = wire_receive(wire, bytes, (size_t)capacity);
    if (size >= 0 && wire->is_datagram &&
        (size = (ssize_t)keep_plausible_records(wire, bytes, (size_t)size)) == 0) {
        size = -1;
        errno = EAGAIN;
    }
    BIO_clear_retry_flags(bio);
    if (size < 0 && errno == EAGAIN)
        BIO_set_retry_read(bio);
    return (int)size;
}

static int write_for_tls(BIO *bio, const char *bytes, int size)
{
    ssize_t sent = wire_send(BIO_get_data(bio), bytes, (size_t)size);
    BIO_clear_retry_flags(bio);
    if (sent < 0 && errno == EAGAIN)
        BIO_set_retry_write(bio);
    return (int)sent;
}

static long control_for_tls(BIO *bio, int command, long number, void *pointer)
{
    const struct wire *wire = BIO_get_data(bio);
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && wire->has_ended);
}

static BIO_METHOD *method;

static void make_method(void)
{
    method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire");
    if (!method)
        return;
    BIO_meth_set_read(method, read_for_tls);
    BIO_meth_set_write(method, write_for_tls);
    BIO_meth_set_ctrl(method, control_for_tls);
}

bool wire_attach(struct wire *wire, SSL *session)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_method);
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, wire);
    BIO_set_init(bio, 1);
    SSL_set_bio(session, bio, bio);
    wire->tls = session;
    return !wire->is_datagram || SSL_set_mtu(session, DTLS_HANDSHAKE_MTU);
}
