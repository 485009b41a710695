/* One non-blocking socket to the target, plain or with TLS. */
#pragma once

#include "probe/target.h"

#include <sys/types.h>

enum { GREETING_KEPT = 512 };

enum link_step { STEP_CONNECT, STEP_HANDSHAKE, STEP_GREETING, STEP_OPEN };

struct link {
    struct target *target;
    int fd;
    SSL *tls;
    enum link_step step;
    size_t address;
    size_t addresses_tried;
    bool has_heard;
    bool was_reset; /* the kernel says so once; after that, a read looks like a FIN */
    nanos began_at;
    nanos connected_at;
    nanos shook_hands_at;
    char *greeting; /* its start, as printable text */
    size_t greeting_size;
};

enum link_need { LINK_FAILED, LINK_NEEDS_READ, LINK_NEEDS_WRITE, LINK_READY };

/* Connects, then sends any PROXY header, shakes hands and reads any greeting. Call link_continue
 * when the need is met; the descriptor may change meanwhile. link_close is needed either way. */
enum link_need link_begin(struct link *, struct target *, struct problem *);
enum link_need link_continue(struct link *, struct problem *);

/* The step has taken too long. It may go on with the next address. */
enum link_need link_time_out(struct link *, struct problem *);

enum { LINK_AGAIN = -1, LINK_ENDED = -2 };

/* A count of bytes, or one of the above. */
ssize_t link_read(struct link *, char *bytes, size_t capacity, struct problem *);
ssize_t link_write(struct link *, const char *bytes, size_t size, struct problem *);

/* TLS holds input that the socket no longer shows. */
bool link_has_buffered(const struct link *);

/* A reset leaves no TIME_WAIT behind, which would soon use up the ports. */
void link_close(struct link *, bool with_reset);

const struct address *link_address(const struct link *);
