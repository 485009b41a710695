#include "echod/datagram/dtls/sender.h"

#include "echod/datagram/faults.h"
#include "echod/datagram/reply.h"

#include <sys/param.h>

static void transmit(void *argument, const void *records, size_t size)
{
    const struct sender *sender = argument;
    const struct listener_entry *entry = sender->entry;
    struct reply reply = { .flow = &sender->flow,
                           .bytes = records,
                           .size = size,
                           .overhead = size - MIN(sender->payload_size, size) };
    if (faults_are_wanted(entry->listener->settings) && !sender->skips_faults)
        faults_apply(sender->context, entry->watches, reply);
    else
        reply_send(sender->context, entry, &reply, 1);
}

struct tls_wire sender_wire(struct sender *sender, const char *received, size_t size)
{
    return (struct tls_wire){ received, size, transmit, sender, false };
}
