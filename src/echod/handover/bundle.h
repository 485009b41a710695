/* A bundle packs many descriptors, each with a record, into the queue of one Unix socket.
 * systemd's store takes quadratic time to fill, so it cannot hold thousands itself. */
#pragma once

#include "echod/handover/record.h"

/* The names in the store. Every other passed descriptor comes from socket activation. */
#define STORED_LISTENERS "listeners"
#define STORED_CONNECTIONS "connections"

/* The kernel's limit for one message. */
enum { BUNDLE_BATCH = 253 };

struct handover_bundle {
    int sending_end;
    int receiving_end; /* this is the bundle, once it is sealed */
    FILE *records;
    int batch[BUNDLE_BATCH];
    size_t batch_size;
    size_t added;
    size_t sent;
    int failure; /* the first errno */
};

/* A failure shows only when sealing. The caller keeps each fd, open until then. */
void handover_bundle_open(struct handover_bundle *);
void handover_bundle_add(struct handover_bundle *, int fd, const struct handover_record *);

/* Closes all but the receiving end. False: no descriptor in it can be used. Otherwise `sent` of
 * them can. */
bool handover_bundle_seal(struct handover_bundle *);

/* After sealing. */
void handover_bundle_close(struct handover_bundle *);

/* Gives away each descriptor that has a readable record, and closes the others.
 * Returns how many it closed. */
size_t handover_bundle_unpack(int bundle_fd,
                              void (*take)(void *context, int fd, const struct handover_record *),
                              void *context);
