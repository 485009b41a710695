/* A train is a run of UDP datagrams that crosses the kernel as one buffer (UDP_GRO, UDP_SEGMENT).
 * They have one sender, one receiver and one size, but for the last, which may be shorter. */
#pragma once

#include <stdbool.h>
#include <sys/param.h>
#include <sys/socket.h>

/* What every kernel that sends trains accepts, over IPv4 and IPv6. */
enum { TRAIN_LENGTH_MAX = 64, TRAIN_SIZE_MAX = 65487 };

#define TRAIN_CONTROL_SIZE CMSG_SPACE(sizeof(int))

/* Starts zeroed. A single datagram is a train too, even an empty one. */
struct train {
    size_t size;
    size_t datagram_size;
    unsigned length;
};

/* The size of the datagram at this place, counted from 0. */
static inline size_t train_datagram_size(const struct train *train, unsigned place)
{
    return MIN(train->datagram_size, train->size - place * train->datagram_size);
}

/* Adds a datagram of this size at the end. False: it has to begin the next train. */
static inline bool train_extend(struct train *train, size_t size)
{
    if (train->length == 0)
        train->datagram_size = size;
    else if (size == 0 || size > train->datagram_size || train->length == TRAIN_LENGTH_MAX ||
             train->size != train->length * train->datagram_size ||
             train->size + size > TRAIN_SIZE_MAX)
        return false;
    train->size += size;
    train->length++;
    return true;
}

/* Asks the kernel not to split the trains that arrive. It must never be undone, since a train that
 * waits in the socket would then be read as one datagram. */
void train_receive_whole(int fd);

/* What recvmsg has read. The header needs TRAIN_CONTROL_SIZE bytes for the control message. */
struct train train_received(struct msghdr *, size_t size);

/* A kernel before Linux 4.18, or gVisor, would send a train as one datagram without a word. */
bool train_can_be_sent(int fd);

/* Appends the control message that has the kernel split the payload. If sendmsg then fails, as for
 * a datagram beyond the path's MTU, the datagrams can still be sent one by one. */
void train_describe(const struct train *, struct msghdr *);
