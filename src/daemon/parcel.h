/* Any number of descriptors with a record each, packed into one: a socket in which they wait.
 * systemd's store takes quadratic time to fill, so it cannot hold thousands itself. */
#pragma once

#include "daemon/record.h"

/* The kernel's limit for one message. */
enum { PARCEL_BATCH = 253 };

struct parcel {
    int sending_end;
    int receiving_end; /* this is the parcel, once it is sealed */
    FILE *records;
    int batch[PARCEL_BATCH];
    size_t batch_size;
    size_t added;
    size_t sent;
    int failure; /* the first errno */
};

/* A failure shows only when sealing. The caller keeps each fd, open until then. */
void parcel_open(struct parcel *);
void parcel_add(struct parcel *, int fd, const struct record *);

/* False: no descriptor in it can be used. Otherwise `sent` of them can. */
bool parcel_seal(struct parcel *);
void parcel_close(struct parcel *);

/* Gives away each descriptor that has a readable record, and closes the others.
 * Returns how many it closed. */
size_t parcel_unpack(int parcel_fd, void (*take)(void *context, int fd, const struct record *),
                     void *context);
