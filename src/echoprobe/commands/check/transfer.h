/* A stream that a test sends, and whose echo is compared. A call that is false has set the
 * checker's problem. */
#pragma once

#include "echoprobe/commands/check/checker.h"

enum { TRANSFERS_MAX = 8, TRANSFER_SAMPLE_SIZE = 8 };

/* Starts zeroed. A test sets the first six members as it goes. */
struct transfer {
    const char *bytes; /* the whole stream; NULL: the pattern, from `origin` */
    uint64_t origin;
    uint64_t end; /* how much of the stream may be sent by now */
    bool is_reading_paused;
    bool ignores_content;
    struct link_request request;

    struct session session;
    uint64_t sent;
    uint64_t received;
    char wrong_bytes[TRANSFER_SAMPLE_SIZE]; /* from the first wrong byte on, if so many came */
};

/* The socket's buffers are small, so that a test fills them soon. transfer_close is needed either
 * way, and also takes a transfer that was never opened. */
bool transfer_open(struct checker *, struct transfer *);
void transfer_close(struct transfer *);

/* No more than --size bytes are ever without their echo. Writes and reads what it can, and
 * otherwise waits, at most until `until`. */
bool transfer_step(struct checker *, struct transfer *, size_t count, nanos until);

/* Until all is sent, or all is back. Each fails once nothing has moved for --timeout. */
bool transfer_send_all(struct checker *, struct transfer *);
bool transfer_finish(struct checker *, struct transfer *, size_t count);

/* Sends this much more, and waits for its echo. */
bool transfer_echo(struct checker *, struct transfer *, uint64_t size);

/* Goes on with transfer_step for this long. */
bool transfer_continue(struct checker *, struct transfer *, nanos span);
