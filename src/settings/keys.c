#include "settings/keys.h"

#include "base/log.h"
#include "proto/greeting.h"
#include "settings/kinds.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { HOUR = 3600, DAY = 24 * HOUR, YEAR = 365 * DAY, HOUR_MS = 1000 * HOUR };
enum { UNIX_PATH_LENGTH_MAX = 107, ALPN_NAME_MAX = 255, TEXT_MAX = 2048 };

#define BYTE_COUNT_MAX ((long)MIN(LONG_MAX, 1000000000000000LL))

const char *const protocol_names[] = { "tcp", "udp", "tcp+udp", NULL };
static const char *const choosers[] = { "round-robin", "least-connections", NULL };
static const char *const client_auths[] = { "none", "optional", "require", "any", NULL };
static const char *const tls_versions[] = { "1.0", "1.1", "1.2", "1.3", NULL };
static const char *const endings[] = { "fin", "reset", "silence", NULL };

static bool has_metrics(const struct listener_settings *listener)
{
    return listener->owner->metrics_port != NO_NUMBER;
}

static bool has_ssl(const struct listener_settings *listener)
{
    return listener->ssl;
}

static bool has_client_auth(const struct listener_settings *listener)
{
    return listener->ssl_client_auth != CLIENT_AUTH_NONE;
}

static bool has_old_tls(const struct listener_settings *listener)
{
    const char *ciphers = listener->ssl_ciphers;
    return listener->ssl_min_version < TLS_1_3 || (ciphers && *ciphers == '@');
}

static bool has_tls_1_3(const struct listener_settings *listener)
{
    return listener->ssl_max_version == TLS_1_3;
}

static bool has_proxy(const struct listener_settings *listener)
{
    return listener->proxy_protocol;
}

static bool has_ending(const struct listener_settings *listener)
{
    return listener->close_after != NO_NUMBER || listener->close_on;
}

static const struct condition with_metrics = { "metrics_port", "metrics_port", has_metrics, NULL };
static const struct condition with_ssl = { "ssl", "ssl = true", has_ssl, NULL };
static const struct condition with_client_auth = { "ssl_client_auth", "ssl_client_auth",
                                                   has_client_auth, &with_ssl };
static const struct condition with_old_tls = { "ssl_min_version", "ssl_min_version below 1.3",
                                               has_old_tls, &with_ssl };
static const struct condition with_tls_1_3 = { "ssl_max_version", "ssl_max_version = \"1.3\"",
                                               has_tls_1_3, &with_ssl };
static const struct condition with_proxy = { "proxy_protocol", "proxy_protocol = true", has_proxy,
                                             NULL };
static const struct condition with_ending = { "close_after", "close_after or close_on", has_ending,
                                              NULL };

#define FIELD(owner, field, type)                                                                  \
    .name = #field, .kind = &kind_##type, .offset = offsetof(struct owner, field),                 \
    .size = sizeof((struct owner *)0)->field
#define PROCESS(field, type) FIELD(settings, field, type), .protocol = PROTOCOL_BOTH
#define LISTENER_FOR(used_by, field, type)                                                         \
    FIELD(listener_settings, field, type), .is_for_listener = true, .protocol = used_by
#define LISTENER(field, type) LISTENER_FOR(PROTOCOL_BOTH, field, type)
#define TCP(field, type) LISTENER_FOR(PROTOCOL_TCP, field, type)
#define UDP(field, type) LISTENER_FOR(PROTOCOL_UDP, field, type)

const struct key keys[] = {
    { PROCESS(boss_threads, integer), .initial = "1", .min = 1, .max = 64, .needs_restart = true },
    { PROCESS(worker_threads, integer), .initial = "0", .max = WORKERS_MAX, .needs_restart = true },
    { PROCESS(chooser, choice), .initial = "round-robin", .choices = choosers },
    { PROCESS(max_connections, integer), .initial = "0", .max = INT_MAX },
    { PROCESS(max_connections_per_client, integer), .initial = "0", .max = INT_MAX },
    { PROCESS(busy_poll_us, integer), .initial = "0", .max = SECOND / MICROSECOND },
    { PROCESS(log_level, choice), .initial = "info", .choices = log_level_names },
    { PROCESS(shutdown_delay, seconds), .initial = "0", .max = DAY },
    { PROCESS(shutdown_quiet_period, seconds), .initial = "2", .max = DAY },
    { PROCESS(shutdown_timeout, seconds), .initial = "15", .max = DAY },
    { PROCESS(control_socket, path), .max = UNIX_PATH_LENGTH_MAX, .needs_restart = true },
    { PROCESS(metrics_port, optional_integer), .initial = "none", .max = 65535,
      .needs_restart = true },
    { PROCESS(metrics_address, hosts), .initial = "127.0.0.1", .needs = &with_metrics,
      .needs_restart = true },

    { LISTENER(port, integer), .initial = "8007", .max = 65535 },
    { LISTENER(address, hosts), .initial = "*" },
    { LISTENER(protocol, choice), .initial = "tcp", .choices = protocol_names },
    { LISTENER(name, label), .max = LISTENER_NAME_MAX },
    { TCP(backlog, integer), .initial = "4096", .min = 1, .max = 65535 },
    { TCP(idle_timeout, seconds), .initial = "0", .max = YEAR },
    { TCP(tcp_keepalive, seconds), .initial = "0", .max = 32767 },
    { TCP(handshake_timeout, seconds), .initial = "10", .max = DAY },

    { TCP(ssl, boolean), .initial = "false" },
    { TCP(ssl_certificate, path), .max = PATH_MAX - 1, .needs = &with_ssl },
    { TCP(ssl_key, path), .max = PATH_MAX - 1, .needs = &with_ssl },
    { TCP(ssl_client_ca, path), .max = PATH_MAX - 1, .needs = &with_client_auth },
    { TCP(ssl_client_auth, choice), .initial = "none", .choices = client_auths,
      .needs = &with_ssl },
    { TCP(ssl_min_version, choice), .initial = "1.2", .choices = tls_versions, .needs = &with_ssl },
    { TCP(ssl_max_version, choice), .initial = "1.3", .choices = tls_versions, .needs = &with_ssl },
    { TCP(ssl_ciphers, label), .max = TEXT_MAX, .needs = &with_old_tls },
    { TCP(ssl_ciphersuites, label), .max = TEXT_MAX, .needs = &with_tls_1_3 },
    { TCP(ssl_alpn, words), .max = ALPN_NAME_MAX, .needs = &with_ssl },

    { LISTENER(allow, networks) },
    { LISTENER(deny, networks) },
    { TCP(proxy_protocol, boolean), .initial = "false" },
    { TCP(proxy_trusted, networks), .needs = &with_proxy },
    { TCP(greeting, greeting), .max = GREETING_TEMPLATE_MAX },
    { UDP(udp_rate, integer), .initial = "10000", .max = INT_MAX },

    { TCP(delay_ms, milliseconds), .initial = "0", .max = HOUR_MS },
    { TCP(jitter_ms, milliseconds), .initial = "0", .max = HOUR_MS },
    { TCP(rate_limit, integer), .initial = "0", .max = INT_MAX },
    { TCP(fragment_size, integer), .initial = "0", .max = INT_MAX },
    { TCP(close_after, optional_integer), .initial = "none", .max = BYTE_COUNT_MAX },
    { TCP(close_on, text), .max = TEXT_MAX },
    { TCP(close_with, choice), .initial = "fin", .choices = endings, .needs = &with_ending },
};

const size_t key_count = COUNT_OF(keys);
static_assert(COUNT_OF(keys) <= KEYS_MAX, "each key needs room for its origin");

static int fold(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

bool key_names_match(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return *a == *b;
}

const struct key *key_find(const char *name)
{
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (key_names_match(key->name, name))
            return key;
    return NULL;
}

static bool has_swapped_pair(const char *typed, const char *known)
{
    for (; *typed && fold(*typed) == *known; typed++)
        known++;
    return *typed && *known && fold(typed[0]) == known[1] && fold(typed[1]) == known[0] &&
           key_names_match(typed + 2, known + 2);
}

/* Levenshtein's distance, weighted in favour of a name that was cut short or added to. */
static int distance(const char *typed, const char *known)
{
    enum { COMPARED = 40, STEM = 5 };
    if (has_swapped_pair(typed, known))
        return 1;
    size_t length = strnlen(typed, COMPARED);
    int row[COMPARED + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = (int)i;
    for (const char *letter = known; *letter; letter++) {
        int diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            int replaced = diagonal + (fold(typed[i - 1]) != *letter);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i - 1], row[i]) + 1);
        }
    }
    if (strcasestr(known, typed))
        return (row[length] + 1) / 2;
    if (strncasecmp(known, typed, STEM) == 0)
        return row[length];
    return (strcasestr(typed, known) ? 2 : 3) * row[length];
}

const char *key_nearest_name(const char *name)
{
    /* What other daemons call the same thing. */
    static const char *const synonyms[][2] = {
        { "bind", "address" },           { "host", "address" }, { "ip", "address" },
        { "threads", "worker_threads" }, { "tls", "ssl" },      { "cert", "ssl_certificate" },
        { "debug", "log_level" },
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (key_names_match(synonyms[i][0], name))
            return synonyms[i][1];

    const char *nearest = "listeners";
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (distance(name, key->name) < distance(name, nearest))
            nearest = key->name;
    return nearest;
}

void *key_value(const struct key *key, const struct listener_settings *listener)
{
    return (key->is_for_listener ? (char *)listener : (char *)listener->owner) + key->offset;
}

const struct origin *key_origin(const struct key *key, const struct listener_settings *listener)
{
    return &listener->origins[key - keys];
}

bool key_has_value(const struct key *key, const struct listener_settings *listener)
{
    return !key->kind->is_none || !key->kind->is_none(key_value(key, listener));
}

bool key_fits_protocol(const struct key *key, const struct listener_settings *listener)
{
    return protocols_meet(key->protocol, listener->protocol);
}

const struct condition *key_unmet_condition(const struct key *key,
                                            const struct listener_settings *listener)
{
    const struct condition *unmet = NULL;
    for (const struct condition *each = key->needs; each; each = each->before)
        if (!each->holds(listener))
            unmet = each;
    return unmet;
}

bool key_applies(const struct key *key, const struct listener_settings *listener)
{
    return key_fits_protocol(key, listener) && !key_unmet_condition(key, listener);
}
