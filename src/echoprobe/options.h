/* What the command line asks of echoprobe. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/clock.h"
#include "lib/base/ports.h"

#include <stdio.h>
#include <string.h>

/* The value of a number or a choice that neither a flag nor the command's default has set. */
enum { UNSET = -1 };

enum mode { MODE_PING, MODE_STREAM, MODE_CONNECT };
enum direction { DIRECTION_BOTH, DIRECTION_UP, DIRECTION_DOWN };

static const char *const mode_names[] = { "ping", "stream", "connect", NULL };
static const char *const direction_names[] = { "both", "up", "down", NULL };

enum transport { TRANSPORT_TCP, TRANSPORT_TLS, TRANSPORT_UDP, TRANSPORT_DTLS };

struct expected_share {
    const char *instance;
    double percent;
};

struct expected_shares {
    struct expected_share *items;
    size_t count;
    char *names; /* what the items point into */
};

enum { HOST_SIZE = 256, DATAGRAM_MAX = 65507, THREADS_MAX = 1024 };

enum { LOGIN_SIZE = 256 };

/* The egress proxy. */
struct via {
    enum { VIA_NONE, VIA_HTTP, VIA_SOCKS5 } protocol;
    char host[HOST_SIZE];
    uint16_t port;
    const char *url; /* without the login */
    char user[LOGIN_SIZE];
    char password[LOGIN_SIZE];
};

/* Each member is named after its flag. */
struct probe_options {
    bool help;
    bool common_flags;
    bool version;
    char host[HOST_SIZE];
    struct ports ports; /* Only the command `ports` has more than one. */

    struct {
        bool tls;
        bool udp;
        bool dtls;
    } switches; /* From these and the flags of TLS, the command line settles the transport. */
    enum transport transport;
    const char *ca;
    const char *cert;
    const char *key;
    const char *sni;
    bool insecure;
    const char *psk_file;
    const char *alpn;
    int tls_version; /* enum tls_version, or UNSET */
    bool ipv4;
    bool ipv6;
    bool greeting;
    const char *source;
    long proxy_protocol; /* the header's version; 0: no header */
    struct via via;
    nanos timeout;
    bool json;
    bool json_lines;
    const char *plot;
    struct {
        bool is_given;
        struct address address;
    } metrics;

    long count;     /* 0: no limit */
    nanos interval; /* 0: no pause */
    long size;
    long connections;
    nanos duration; /* 0: no limit */
    int mode;       /* enum mode, or UNSET until the command has settled it */
    int direction;  /* enum direction */
    double rate;
    double ramp;
    long window;
    long threads;
    long ping; /* a port, or 0 */
    nanos max;
    nanos resolution;
    const char *only;
    const char *skip;

    /* Each threshold may be UNSET. */
    double max_loss;
    double max_p99;
    double min_rate;
    nanos max_outage;
    long max_dropped;
    long min_mtu;

    const char *expect_greeting;
    struct expected_shares expect_share;
    double tolerance; /* may be UNSET */
    struct ports blocked;
};

static inline bool uses_datagrams(const struct probe_options *options)
{
    return options->transport == TRANSPORT_UDP || options->transport == TRANSPORT_DTLS;
}

static inline bool uses_encryption(const struct probe_options *options)
{
    return options->transport == TRANSPORT_TLS || options->transport == TRANSPORT_DTLS;
}

/* Messages a second over all connections, from --interval or --rate. 0: each follows an echo. */
static inline double options_message_rate(const struct probe_options *options)
{
    return options->interval ? (double)options->connections / clock_seconds(options->interval)
                             : options->rate;
}

enum { TARGET_TEXT_SIZE = HOST_SIZE + sizeof "[]:65535" };

/* The host as the user named it, with a port. */
static inline const char *target_format(char text[static TARGET_TEXT_SIZE],
                                        const struct probe_options *options, uint16_t port)
{
    bool needs_brackets = strchr(options->host, ':') && *options->host != '[';
    snprintf(text, TARGET_TEXT_SIZE, needs_brackets ? "[%s]:%hu" : "%s:%hu", options->host, port);
    return text;
}

/* Valid until the end of the enclosing block. */
#define TARGET_TEXT(options, port) target_format((char[TARGET_TEXT_SIZE]){ 0 }, options, port)
