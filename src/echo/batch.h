/* Connections that are ready in the same turn share one system call to receive, and one to send. */
#pragma once

#include "loop/ring.h"

enum { BATCH_MESSAGE_SIZE = 8192 };

struct connection;

struct batch {
    struct ring *ring; /* NULL: each connection makes its own calls */
    char (*messages)[BATCH_MESSAGE_SIZE];
    struct connection *members[RING_CAPACITY];
    unsigned count;
};

/* Cannot fail: without a ring, the batch takes no members. */
void batch_open(struct batch *);
void batch_close(struct batch *);

/* Puts off the connection's read until batch_run. False: the caller must read now. */
bool batch_add(struct batch *, struct connection *);
void batch_remove(struct batch *, struct connection *);

/* Reads, answers and settles each member. */
void batch_run(struct batch *);
