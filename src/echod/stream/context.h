/* What connections need of their worker. The worker owns it, and only that thread touches it. */
#pragma once

#include "echod/client/client_list.h"
#include "echod/client/server.h"
#include "lib/base/list.h"
#include "lib/base/log.h"
#include "lib/loop/ring.h"
#include "lib/loop/timers.h"
#include "lib/loop/turn.h"

enum {
    /* The most that one cheap read takes, and that one costly read does. */
    SMALL_READ_SIZE = 8 * 1024,
    BULK_READ_SIZE = 128 * 1024,
    /* A connection that holds nothing may take this much even of a full budget. */
    LEAST_ROOM = 4096,
    /* Where the kernel's buffers count toward the memory limit, it keeps no more unsent. */
    KERNEL_UNSENT_MAX = 256 * 1024,
    /* A bulk read, with room for a TLS record that an earlier read began. */
    PAYLOAD_SIZE = BULK_READ_SIZE + 32 * 1024,
    BATCH_SIZE = RING_CAPACITY * SMALL_READ_SIZE,
};

/* All connections of a worker share these, and they hold nothing from one turn to the next. */
struct stream_buffers {
    char received[BATCH_SIZE];  /* one bulk read, or a small one for each member of a batch */
    char payload[PAYLOAD_SIZE]; /* decrypted input, or a greeting */
    char output[BATCH_SIZE];
    /* The part of `output` that belongs to the connection being served. */
    size_t output_start;
    size_t output_end;
};

/* Each kind of work has its own queue, so that a crowd of one kind cannot hold up the others. */
enum work_kind {
    WORK_CHEAP, /* small messages; all of these are served in every turn */
    WORK_HANDSHAKE,
    WORK_FAULT,
    WORK_BULK,
    WORK_KIND_COUNT,
    NOT_QUEUED = WORK_KIND_COUNT
};

/* The pipe through which a worker echoes bulk data without copying it. */
struct splice_pipe {
    int read_end;
    int write_end;
    bool is_usable; /* a pipe that could not grow is slower than copying */
};

struct work_queue {
    struct list waiting;
    size_t length;
};

struct stream_context {
    struct server *server;
    struct event_base *base;
    struct turn *turn;
    struct timers *timers;

    struct stream_buffers *buffers;
    struct splice_pipe pipe;
    struct ring *ring; /* NULL: each connection makes its own system calls */
    struct work_queue queues[WORK_KIND_COUNT];
    enum work_kind last_costly_kind;
    struct connection *last_heard; /* the connection that had input last, if it is still open */

    struct client_list connections;
    size_t kept_count;    /* A drain does not wait for those that a restart keeps. */
    nanos drain_began_at; /* 0: the worker is not draining */
};
