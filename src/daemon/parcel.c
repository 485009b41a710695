#include "daemon/parcel.h"

#include "base/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The one byte of a message. The file of records comes first, so it cannot be another parcel's. */
enum { TAG_RECORDS = 'R', TAG_DESCRIPTORS = 'D' };

struct envelope {
    char tag;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(PARCEL_BATCH * sizeof(int))];
    struct msghdr message;
};

static struct msghdr *open_envelope(struct envelope *envelope, size_t count)
{
    *envelope = (struct envelope){
        .data = { &envelope->tag, 1 },
        .message = { .msg_iov = &envelope->data,
                     .msg_iovlen = 1,
                     .msg_control = envelope->control,
                     .msg_controllen = CMSG_SPACE(count * sizeof(int)) },
    };
    return &envelope->message;
}

static bool send_descriptors(int socket, char tag, const int *fds, size_t count)
{
    struct envelope envelope;
    struct msghdr *message = open_envelope(&envelope, count);
    envelope.tag = tag;
    struct cmsghdr *header = message->msg_control;
    header->cmsg_len = CMSG_LEN(count * sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), fds, count * sizeof(int));
    return sendmsg(socket, message, MSG_DONTWAIT) == 1;
}

void parcel_open(struct parcel *parcel)
{
    int ends[2] = { -1, -1 };
    int file = memfd_create("echod-records", MFD_CLOEXEC);
    *parcel = (struct parcel){ .records = file >= 0 ? fdopen(file, "w") : NULL };
    if (!parcel->records || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        !socket_set(ends[0], SOL_SOCKET, SO_SNDBUF, INT_MAX) ||
        !send_descriptors(ends[0], TAG_RECORDS, &file, 1))
        parcel->failure = errno;
    if (file >= 0 && !parcel->records)
        close(file);
    parcel->sending_end = ends[0];
    parcel->receiving_end = ends[1];
}

/* Nothing is sent after a failure, or descriptors would meet the wrong records. */
static void send_batch(struct parcel *parcel)
{
    if (parcel->failure || parcel->batch_size == 0)
        return;
    if (send_descriptors(parcel->sending_end, TAG_DESCRIPTORS, parcel->batch, parcel->batch_size))
        parcel->sent += parcel->batch_size;
    else
        parcel->failure = errno;
    parcel->batch_size = 0;
}

void parcel_add(struct parcel *parcel, int fd, const struct record *record)
{
    parcel->added++;
    if (parcel->failure)
        return;
    record_write(record, parcel->records);
    parcel->batch[parcel->batch_size++] = fd;
    if (parcel->batch_size == PARCEL_BATCH)
        send_batch(parcel);
}

bool parcel_seal(struct parcel *parcel)
{
    send_batch(parcel);
    if (parcel->sent > 0 && (fflush(parcel->records) != 0 || ferror(parcel->records))) {
        parcel->failure = errno;
        parcel->sent = 0;
    }
    return parcel->sent > 0;
}

void parcel_close(struct parcel *parcel)
{
    if (parcel->records)
        fclose(parcel->records);
    if (parcel->sending_end >= 0) {
        close(parcel->sending_end);
        close(parcel->receiving_end);
    }
}

struct delivery {
    char tag;
    int fds[PARCEL_BATCH];
    size_t count;
    bool is_cut; /* the descriptor limit had no room for some */
};

static bool receive_descriptors(int socket, struct delivery *delivery)
{
    struct envelope envelope;
    struct msghdr *message = open_envelope(&envelope, PARCEL_BATCH);
    if (recvmsg(socket, message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
        return false;
    *delivery = (struct delivery){ .tag = envelope.tag, .is_cut = message->msg_flags & MSG_CTRUNC };
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (header && header->cmsg_type == SCM_RIGHTS) {
        delivery->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(delivery->fds, CMSG_DATA(header), delivery->count * sizeof(int));
    }
    return true;
}

/* Empty where the file cannot be read. */
static struct record_reader map_records(int file)
{
    struct stat status;
    void *bytes = fstat(file, &status) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return bytes == MAP_FAILED ? (struct record_reader){ 0 }
                               : (struct record_reader){ bytes, (size_t)status.st_size };
}

size_t parcel_unpack(int parcel_fd, void (*take)(void *context, int fd, const struct record *),
                     void *context)
{
    struct record_reader mapping = { 0 };
    struct record_reader reader = { 0 };
    size_t closed = 0;
    struct delivery delivery;
    while (receive_descriptors(parcel_fd, &delivery)) {
        if (delivery.tag == TAG_RECORDS && delivery.count == 1 && !mapping.next) {
            reader = mapping = map_records(delivery.fds[0]);
            continue;
        }
        struct record record;
        for (size_t i = 0; i < delivery.count; i++) {
            if (record_read(&reader, &record)) {
                take(context, delivery.fds[i], &record);
            } else {
                close(delivery.fds[i]);
                closed++;
            }
        }
        /* Only the last message is not full, so this finds the next message's first record. */
        for (size_t i = delivery.count; delivery.is_cut && i < PARCEL_BATCH && reader.left; i++) {
            record_read(&reader, &record);
            closed++;
        }
    }
    if (mapping.next)
        munmap((void *)mapping.next, mapping.left);
    return closed;
}
