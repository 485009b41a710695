#include "echod/handover/bundle.h"

#include "lib/base/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A message's one byte says what is attached. The file of records is sent first, inside the bundle,
 * so that sockets are never paired with another bundle's records. */
enum { TAG_RECORDS = 'R', TAG_DESCRIPTORS = 'D' };

struct envelope {
    char tag;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(BUNDLE_BATCH * sizeof(int))];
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

void handover_bundle_open(struct handover_bundle *bundle)
{
    int ends[2] = { -1, -1 };
    int file = memfd_create("echod-records", MFD_CLOEXEC);
    *bundle = (struct handover_bundle){ .records = file >= 0 ? fdopen(file, "w") : NULL };
    if (!bundle->records || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        !socket_set(ends[0], SOL_SOCKET, SO_SNDBUF, INT_MAX) ||
        !send_descriptors(ends[0], TAG_RECORDS, &file, 1))
        bundle->failure = errno;
    if (file >= 0 && !bundle->records)
        close(file);
    bundle->sending_end = ends[0];
    bundle->receiving_end = ends[1];
}

/* Nothing is sent after a failure, or descriptors would meet the wrong records. */
static void send_batch(struct handover_bundle *bundle)
{
    if (bundle->failure || bundle->batch_size == 0)
        return;
    if (send_descriptors(bundle->sending_end, TAG_DESCRIPTORS, bundle->batch, bundle->batch_size))
        bundle->sent += bundle->batch_size;
    else
        bundle->failure = errno;
    bundle->batch_size = 0;
}

void handover_bundle_add(struct handover_bundle *bundle, int fd,
                         const struct handover_record *record)
{
    bundle->added++;
    if (bundle->failure)
        return;
    handover_record_write(record, bundle->records);
    bundle->batch[bundle->batch_size++] = fd;
    if (bundle->batch_size == BUNDLE_BATCH)
        send_batch(bundle);
}

bool handover_bundle_seal(struct handover_bundle *bundle)
{
    send_batch(bundle);
    if (bundle->sent > 0 && (fflush(bundle->records) != 0 || ferror(bundle->records))) {
        bundle->failure = errno;
        bundle->sent = 0;
    }
    if (bundle->records)
        fclose(bundle->records);
    if (bundle->sending_end >= 0)
        close(bundle->sending_end);
    return bundle->sent > 0;
}

void handover_bundle_close(struct handover_bundle *bundle)
{
    if (bundle->receiving_end >= 0)
        close(bundle->receiving_end);
}

struct delivery {
    char tag;
    int fds[BUNDLE_BATCH];
    size_t count;
    bool is_cut; /* the descriptor limit had no room for some */
};

static bool receive_descriptors(int socket, struct delivery *delivery)
{
    struct envelope envelope;
    struct msghdr *message = open_envelope(&envelope, BUNDLE_BATCH);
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
static struct handover_record_reader map_records(int file)
{
    struct stat status;
    void *bytes = fstat(file, &status) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return bytes == MAP_FAILED ? (struct handover_record_reader){ 0 }
                               : (struct handover_record_reader){ bytes, (size_t)status.st_size };
}

size_t handover_bundle_unpack(int bundle_fd,
                              void (*take)(void *context, int fd, const struct handover_record *),
                              void *context)
{
    struct handover_record_reader mapping = { 0 };
    struct handover_record_reader reader = { 0 };
    size_t closed = 0;
    struct delivery delivery;
    while (receive_descriptors(bundle_fd, &delivery)) {
        if (delivery.tag == TAG_RECORDS && delivery.count == 1 && !mapping.next) {
            reader = mapping = map_records(delivery.fds[0]);
            continue;
        }
        struct handover_record record;
        for (size_t i = 0; i < delivery.count; i++) {
            if (handover_record_read(&reader, &record)) {
                take(context, delivery.fds[i], &record);
            } else {
                close(delivery.fds[i]);
                closed++;
            }
        }
        /* Skips the records of the descriptors that were cut off. Every message but the last holds
         * BUNDLE_BATCH of them. */
        for (size_t i = delivery.count; delivery.is_cut && i < BUNDLE_BATCH && reader.left; i++) {
            handover_record_read(&reader, &record);
            closed++;
        }
    }
    if (mapping.next)
        munmap((void *)mapping.next, mapping.left);
    return closed;
}
