/* One non-blocking socket to the target: TCP or UDP, plain or with TLS. link_opening.c opens it. */
#pragma once

#include "echoprobe/net/awake_clock.h"
#include "echoprobe/net/target.h"

#include <sys/types.h>

enum { GREETING_KEPT = 512 };

enum link_step { STEP_CONNECT, STEP_HANDSHAKE, STEP_GREETING, STEP_OPEN };

/* The caller sets the members up to `buffer_size`, and zeroes the rest. */
struct link {
    struct target *target;
    struct awake_clock *clock;
    uint16_t port;
    int buffer_size; /* of the socket, each way; 0 leaves it to the kernel */

    int fd;
    SSL *tls;
    enum link_step step;
    struct address peer;
    size_t addresses_tried;
    size_t address_index;
    bool has_heard;
    bool was_reset; /* The kernel reports a reset once. After that, a read looks like a FIN. */
    nanos began_at;
    nanos connected_at;
    nanos handshake_done_at;
    nanos asked_at; /* when WHO? was last sent */
    char *greeting; /* its start, as printable text */
    size_t greeting_size;
};

enum link_need { LINK_FAILED, LINK_NEEDS_READ, LINK_NEEDS_WRITE, LINK_READY };

/* Connects, then sends any PROXY header, shakes hands and reads any greeting. Call link_continue
 * when the need is met; the descriptor may change meanwhile. link_close is needed either way. */
enum link_need link_begin(struct link *, struct problem *);
enum link_need link_continue(struct link *, struct problem *);

/* When to call link_on_timer if the need is still unmet. That sends a lost datagram again, goes on
 * with the next address, or fails for --timeout. */
nanos link_wake_at(const struct link *);
enum link_need link_on_timer(struct link *, struct problem *);

/* For an open link over plain UDP: asks WHO? once more, as if it were opening. */
enum link_need link_ask_again(struct link *, struct problem *);

enum { LINK_AGAIN = -1, LINK_ENDED = -2 };

/* A count of bytes, or one of the above. */
ssize_t link_read(struct link *, char *bytes, size_t capacity, struct problem *);
ssize_t link_write(struct link *, const char *bytes, size_t size, struct problem *);

/* TLS holds input that the socket does not show. */
bool link_has_buffered(const struct link *);

/* Sends any close_notify, and FIN. False: the socket has no room for it yet. */
bool link_half_close(struct link *);

/* A reset leaves no TIME_WAIT behind, which would soon use up the ports. */
void link_close(struct link *, bool with_reset);

/* Adds bytes to a greeting's text, with \xHH for each that is not printable. */
void link_keep_greeting(char text[static GREETING_KEPT], const char *bytes, size_t size);
