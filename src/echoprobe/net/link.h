/* The payload of one connection to the target, over any transport. opening.h opens it. */
#pragma once

#include "echoprobe/net/awake_clock.h"
#include "echoprobe/net/target.h"
#include "echoprobe/net/wire.h"

enum { GREETING_KEPT = 512 };

/* In the order in which they open a link. */
enum link_step {
    STEP_CONNECT,
    STEP_VIA,
    STEP_PROXY_HEADER,
    STEP_HANDSHAKE,
    STEP_GREETING,
    STEP_OPEN
};

/* How to open a link. What is left zero is as the run's target and flags say. */
struct link_request {
    struct target *target;
    uint16_t port;
    int buffer_size; /* of the socket, each way */
    bool splits_hello;
    bool skips_greeting;
};

/* The caller sets the first two members, and zeroes the rest. */
struct link {
    struct link_request request;
    struct awake_clock *clock;

    struct wire wire;
    SSL *tls;
    struct address peer; /* the proxy, with --via */
    bool has_heard;
    bool was_reset; /* The kernel reports a reset once. After that, a read looks like a FIN. */

    enum link_step step;
    size_t address_index;
    size_t tries_left;
    nanos began_at;
    nanos step_began_at;
    nanos took[STEP_OPEN];
    struct egress *egress; /* during its step */
    nanos asked_at;        /* when WHO? was last sent */
    char *greeting;        /* its start, as printable text */
    size_t greeting_size;
};

static inline const struct probe_options *link_options(const struct link *link)
{
    return link->request.target->options;
}

/* The server's address, or its name where only a proxy knows the address. Valid until the end of
 * the enclosing block. */
#define SERVER_TEXT(link)                                                                          \
    (link_options(link)->via.protocol ? TARGET_TEXT(link_options(link), (link)->request.port)      \
                                      : ADDRESS_TEXT(&(link)->peer))

enum { LINK_AGAIN = -1, LINK_ENDED = -2 };

/* A count of bytes, or one of the above. */
ssize_t link_read(struct link *, char *bytes, size_t capacity, struct problem *);
ssize_t link_write(struct link *, const char *bytes, size_t size, struct problem *);

/* As link_write, over plain UDP. 0: send these datagrams one by one. */
ssize_t link_write_train(struct link *, const char *bytes, const struct train *, struct problem *);

/* A WHO? that was sent twice may be answered twice. link_read skips such an answer, unless it comes
 * within a train. */
bool link_repeats_greeting(const struct link *, const char *bytes, size_t size);

/* TLS holds input that the socket does not show. */
bool link_has_buffered(const struct link *);

/* Sends any close_notify, and FIN. False: the socket has no room for it yet. */
bool link_half_close(struct link *);

/* A reset leaves no TIME_WAIT behind, which would soon use up the ports. */
void link_close(struct link *, bool with_reset);

/* Adds bytes to a greeting's text, with \xHH for each that is not printable. */
void link_keep_greeting(char text[static GREETING_KEPT], const char *bytes, size_t size);

/* The first word of a greeting, which names the instance that sent it. */
const char *link_instance(char name[static GREETING_KEPT], const char *greeting);

/* Valid until the end of the enclosing block. */
#define INSTANCE_OF(greeting) link_instance((char[GREETING_KEPT]){ 0 }, greeting)
