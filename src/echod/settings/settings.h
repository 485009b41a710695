/* The settings file and the command line, as plain values that never change once loaded. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/allocation.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/networks.h"
#include "lib/base/ports.h"
#include "lib/base/text.h"
#include "lib/proto/greeting.h"
#include "lib/tls/options.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    WORKERS_MAX = 1024,
    LISTENERS_MAX = 4096,
    LISTENER_NAME_MAX = 100,
    SERVICE_NAME_MAX = 32,
    HOSTS_MAX = 2
};

/* The value of a number that is "none". */
enum { NO_NUMBER = -1 };

enum protocol { PROTOCOL_TCP, PROTOCOL_UDP, PROTOCOL_BOTH };
enum chooser_kind { CHOOSE_ROUND_ROBIN, CHOOSE_LEAST_CONNECTIONS };
enum close_with { CLOSE_WITH_FIN, CLOSE_WITH_RESET, CLOSE_WITH_SILENCE, CLOSE_WITH_STALL };
enum fault_layer { LAYER_PAYLOAD, LAYER_WIRE, LAYER_COUNT };

extern const char *const protocol_names[];
extern const char *const close_with_names[];

static inline bool protocols_meet(enum protocol a, enum protocol b)
{
    return a == b || a == PROTOCOL_BOTH || b == PROTOCOL_BOTH;
}

struct network_list {
    struct text_list texts;
    struct networks networks;
    const struct network_list *inherited; /* the top level's list, if this one adds to it */
};

bool network_list_contains(const struct network_list *, const struct address *);

/* Where a key got its value, for error messages and for the rules between keys. */
struct origin {
    enum { FROM_DEFAULT, FROM_FILE, FROM_COMMAND_LINE } source;
    unsigned line;
    bool is_inherited;
};

/* What an `address` stands for. "*" and "localhost" do without IPv6 where the machine has none. */
struct hosts {
    const char *text;
    struct address addresses[HOSTS_MAX];
    size_t count;
    bool ipv6_is_optional;
};

/* Whether a socket on the address would take only traffic that these hosts take too. */
bool hosts_cover(const struct hosts *, const struct address *);

/* The keys that --inject can set too. Each field is named after its key, whatever its unit. */
struct fault_settings {
    double udp_loss_percent;
    double udp_duplicate_percent;
    nanos udp_delay_ms;
    nanos udp_jitter_ms;
    long fault_seed;

    int fault_layer;
    nanos delay_ms;
    nanos jitter_ms;
    long rate_limit;
    long read_rate_limit;
    long fragment_size;
    long close_after;
    const char *close_on;
    int close_with;
};

static inline bool faults_have_ending(const struct fault_settings *faults)
{
    return faults->close_after != NO_NUMBER || faults->close_on;
}

/* The keys that each listener has for itself. */
struct listener_settings {
    struct ports port;
    struct hosts address;
    bool freebind;
    int protocol;
    const char *name; /* NULL: made from the port, once that is known */
    const char *service;
    long backlog;
    long socket_buffer;
    nanos idle_timeout;
    nanos tcp_keepalive;
    nanos handshake_timeout;

    /* Both hold whatever `protocol` is, since socket activation may pass the other kind too. */
    bool ssl;
    bool dtls;
    const char *implied_key; /* "ssl" or "dtls", if that is true only because the other one is */
    struct tls_options tls;

    struct network_list allow;
    struct network_list deny;
    bool proxy_protocol;
    struct network_list proxy_trusted;
    struct greeting greeting;

    struct network_list udp_any_source_port;
    long udp_rate;
    bool udp_rate_is_set;
    long udp_sockets;
    struct greeting udp_greeting;
    long dtls_mtu;
    long ssl_record_size; /* NO_NUMBER: "match" */
    struct fault_settings faults;

    struct settings *owner;
    struct origin entry;    /* where this listener's group begins */
    struct origin *origins; /* one for each row of the table of keys */
};

static inline bool settings_serve_tls(const struct listener_settings *listener)
{
    return listener->ssl && protocols_meet(listener->protocol, PROTOCOL_TCP);
}

static inline bool settings_serve_dtls(const struct listener_settings *listener)
{
    return listener->dtls && protocols_meet(listener->protocol, PROTOCOL_UDP);
}

static inline bool settings_encrypt(const struct listener_settings *listener)
{
    return settings_serve_tls(listener) || settings_serve_dtls(listener);
}

/* The keys of the whole process, and the listeners. */
struct settings {
    long boss_threads;
    long worker_threads;
    int chooser;
    long max_connections;
    long max_connections_per_client;
    long busy_poll_us;
    int log_level;
    int log_format;
    long max_buffer_mib;
    nanos shutdown_delay;
    nanos shutdown_quiet_period;
    nanos shutdown_timeout;
    const char *control_socket;
    long metrics_port;
    struct hosts metrics_address;

    /* The listener keys at the top level. Its `origins` cover the process keys too. */
    struct listener_settings top;
    struct listener_settings *listeners; /* without a `listeners` list, this is &top */
    size_t listener_count;
    struct listener_settings defaults;
    /* metrics_port and metrics_address, in the form that the binder takes. */
    struct listener_settings http;
    struct port_range http_port;

    const char *path; /* NULL: no file was read */
    struct arena arena;
    atomic_uint references;
};

/* Any thread. Releasing NULL is safe. */
struct settings *settings_retain(struct settings *);
void settings_release(struct settings *);
