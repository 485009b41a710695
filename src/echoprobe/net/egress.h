/* The client's side of a CONNECT (RFC 9110) or SOCKS5 (RFC 1928, RFC 1929) proxy. It does no I/O.
 * It takes the answers a byte at a time, so that whatever follows them is left for the next step.
 */
#pragma once

#include "echoprobe/net/problem.h"
#include "echoprobe/options.h"

enum { EGRESS_ANSWER_MAX = 16 * 1024, EGRESS_KEPT = 160 };

struct egress {
    const struct probe_options *options;
    uint16_t port;
    enum { AWAITS_STATUS, AWAITS_METHOD, AWAITS_LOGIN, AWAITS_REPLY } stage;
    size_t total;                      /* of all the answers */
    size_t size;                       /* of this answer */
    size_t line_size;                  /* of the HTTP line so far, without any CR */
    unsigned char answer[EGRESS_KEPT]; /* its start */
    size_t request_size;
    char request[2048];
};

enum egress_need {
    EGRESS_BYTE,
    EGRESS_SEND, /* the request, and then more bytes */
    EGRESS_DONE,
    EGRESS_REFUSED,
    EGRESS_RUBBISH, /* The caller may add what else has come to `answer`, and quote that. */
};

/* Makes the first request, for this port of the options' host. */
void egress_begin(struct egress *, const struct probe_options *, uint16_t port);

/* The last two needs add their words to the problem. Its cause is EPROTO where the proxy would be
 * of no use for any other server either. */
enum egress_need egress_feed(struct egress *, unsigned char byte, struct problem *);
