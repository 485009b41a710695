#include "echod/settings/keys.h"

#include "echod/settings/kinds.h"
#include "lib/base/log.h"
#include "lib/proto/greeting.h"
#include "lib/tls/issuing/faults.h"
#include "lib/tls/issuing/identity.h"

#include <string.h>
#include <sys/param.h>

enum { HOUR = 3600, DAY = 24 * HOUR, YEAR = 365 * DAY, HOUR_MS = 1000 * HOUR };
enum {
    UNIX_PATH_LENGTH_MAX = 107,
    ALPN_NAME_MAX = 255,
    HOST_NAME_LENGTH_MAX = 253,
    TEXT_MAX = 2048
};

#define BYTE_COUNT_MAX ((long)MIN(LONG_MAX, 1000000000000000LL))

const char *const protocol_names[] = { "tcp", "udp", "tcp+udp", NULL };
static const char *const choosers[] = { "round-robin", "least-connections", NULL };
static const char *const client_auths[] = { "none", "optional", "require", "any", NULL };
static const char *const tls_versions[] = { "1.0", "1.1", "1.2", "1.3", NULL };
const char *const close_with_names[] = { "fin", "reset", "silence", "stall", NULL };
static const char *const layers[] = { "payload", "wire", NULL };

static bool has_metrics(const struct listener_settings *listener)
{
    return listener->owner->metrics_port != NO_NUMBER;
}

static bool has_udp(const struct listener_settings *listener)
{
    return protocols_meet(listener->protocol, PROTOCOL_UDP);
}

static bool has_client_auth(const struct listener_settings *listener)
{
    return listener->tls.ssl_client_auth != CLIENT_AUTH_NONE;
}

/* A list that starts with @, as in @SECLEVEL=0, affects TLS 1.3 too. */
static bool has_old_tls(const struct listener_settings *listener)
{
    const char *ciphers = listener->tls.ssl_ciphers;
    return listener->tls.ssl_min_version < TLS_1_3 || (ciphers && *ciphers == '@');
}

static bool has_tls_1_3(const struct listener_settings *listener)
{
    return listener->tls.ssl_max_version == TLS_1_3;
}

static bool has_generated_certificate(const struct listener_settings *listener)
{
    return !listener->tls.ssl_certificate;
}

static bool has_use_for_authority(const struct listener_settings *listener)
{
    return has_generated_certificate(listener) ||
           (has_client_auth(listener) && !listener->tls.ssl_client_ca);
}

static bool has_authority(const struct listener_settings *listener)
{
    return listener->tls.ssl_authority;
}

static bool has_proxy(const struct listener_settings *listener)
{
    return listener->proxy_protocol;
}

static bool has_ending(const struct listener_settings *listener)
{
    return faults_have_ending(&listener->faults);
}

static const struct condition with_metrics = { "metrics_port", "metrics_port", has_metrics, NULL };
static const struct condition with_tcp_tls = { "ssl", "ssl = true", settings_serve_tls, NULL };
static const struct condition with_ssl = { "ssl", "ssl = true", settings_encrypt, NULL };
static const struct condition with_client_auth = { "ssl_client_auth", "ssl_client_auth",
                                                   has_client_auth, &with_ssl };
static const struct condition with_old_tls = { "ssl_min_version", "ssl_min_version below 1.3",
                                               has_old_tls, &with_ssl };
static const struct condition with_tls_1_3 = { "ssl_max_version", "ssl_max_version = \"1.3\"",
                                               has_tls_1_3, &with_tcp_tls };
static const struct condition with_generated = { "ssl_certificate", "an empty ssl_certificate",
                                                 has_generated_certificate, &with_ssl };
static const struct condition with_use_for_authority = { "ssl_certificate",
                                                         "an empty ssl_certificate",
                                                         has_use_for_authority, &with_ssl };
static const struct condition with_authority = { "ssl_authority", "ssl_authority", has_authority,
                                                 &with_use_for_authority };
static const struct condition with_dtls = { "dtls", "dtls = true", settings_serve_dtls, NULL };
static const struct condition with_proxy = { "proxy_protocol", "proxy_protocol = true", has_proxy,
                                             NULL };
static const struct condition with_ending = { "close_after", "close_after or close_on", has_ending,
                                              NULL };

/* A row starts with its scope. PROCESS is for a field of struct settings. LISTENER is for a field
 * of struct listener_settings; TCP and UDP narrow that to one protocol, SESSION is for TCP and
 * DTLS. TLS is for its `tls`, and FAULT for its `faults`.
 * _Generic makes a row whose kind does not fit its field's type fail to compile. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and members.
#define FIELD(owner, member, type)                                                                 \
    .kind = &kind_##type, .size = sizeof(type##_value),                                            \
    .offset = _Generic(((struct owner *)0)->member, type##_value                                   \
                       : offsetof(struct owner, member))
#define PROCESS(field, type) .name = #field, FIELD(settings, field, type), .protocol = PROTOCOL_BOTH
#define LISTENER_FOR(used_by, member, type)                                                        \
    FIELD(listener_settings, member, type), .is_for_listener = true, .protocol = used_by
#define LISTENER(field, type) .name = #field, LISTENER_FOR(PROTOCOL_BOTH, field, type)
#define TCP(field, type) .name = #field, LISTENER_FOR(PROTOCOL_TCP, field, type)
#define UDP(field, type) .name = #field, LISTENER_FOR(PROTOCOL_UDP, field, type)
#define SESSION(field, type) TCP(field, type), .fits_dtls = true
#define TLS(field, type)                                                                           \
    .name = #field, LISTENER_FOR(PROTOCOL_TCP, tls.field, type), .fits_dtls = true,                \
    .shapes_tls_context = true
#define FAULT(used_by, field, type)                                                                \
    .name = #field, LISTENER_FOR(used_by, faults.field, type), .is_fault = true
// NOLINTEND(bugprone-macro-parentheses)

const struct key keys[] = {
    { PROCESS(boss_threads, integer), .initial = "1", .min = 1, .max = 64, .needs_restart = true },
    { PROCESS(worker_threads, integer), .initial = "0", .max = WORKERS_MAX, .needs_restart = true },
    { PROCESS(chooser, choice), .initial = "round-robin", .choices = choosers },
    { PROCESS(max_connections, integer), .initial = "0", .max = INT_MAX },
    { PROCESS(max_connections_per_client, integer), .initial = "0", .max = INT_MAX },
    { PROCESS(max_buffer_mib, integer), .initial = "256", .max = 1024 * 1024 },
    { PROCESS(busy_poll_us, integer), .initial = "0", .max = SECOND / MICROSECOND },
    { PROCESS(log_level, choice), .initial = "info", .choices = log_level_names },
    { PROCESS(log_format, choice), .initial = "text", .choices = log_format_names },
    { PROCESS(shutdown_delay, seconds), .initial = "0", .max = DAY },
    { PROCESS(shutdown_quiet_period, seconds), .initial = "2", .max = DAY },
    { PROCESS(shutdown_timeout, seconds), .initial = "15", .max = DAY },
    { PROCESS(control_socket, path), .max = UNIX_PATH_LENGTH_MAX, .needs_restart = true },
    { PROCESS(metrics_port, optional_integer), .initial = "none", .max = 65535 },
    { PROCESS(metrics_address, hosts), .initial = "127.0.0.1", .needs = &with_metrics },

    { LISTENER(port, ports), .initial = "8007", .max = 65535 },
    { LISTENER(address, hosts), .initial = "*" },
    { LISTENER(freebind, boolean), .initial = "false" },
    { LISTENER(protocol, choice), .initial = "tcp", .choices = protocol_names },
    { LISTENER(name, label), .max = LISTENER_NAME_MAX },
    { LISTENER(service, label), .initial = "echo", .max = SERVICE_NAME_MAX },
    { LISTENER(socket_buffer, integer), .initial = "0", .max = INT_MAX / 2 },
    { TCP(backlog, integer), .initial = "4096", .min = 1, .max = 65535 },
    { SESSION(idle_timeout, seconds), .initial = "0", .max = YEAR },
    { TCP(tcp_keepalive, seconds), .initial = "0", .max = 32767 },
    { SESSION(handshake_timeout, seconds), .initial = "10", .max = DAY },

    { TCP(ssl, boolean), .initial = "false", .covers_listener = true,
      .differs_if_written = has_udp },
    { UDP(dtls, boolean), .initial = "false", .covers_listener = true,
      .differs_if_written = has_udp },
    { TLS(ssl_certificate, path), .max = PATH_MAX - 1, .needs = &with_ssl },
    { TLS(ssl_key, path), .max = PATH_MAX - 1, .needs = &with_ssl },
    { TLS(ssl_client_ca, path), .max = PATH_MAX - 1, .needs = &with_client_auth },
    { TLS(ssl_client_auth, choice), .initial = "none", .choices = client_auths, .needs = &with_ssl,
      .differs_if_written = settings_encrypt },
    { TLS(ssl_min_version, choice), .initial = "1.2", .choices = tls_versions, .needs = &with_ssl },
    { TLS(ssl_max_version, choice), .initial = "1.3", .choices = tls_versions, .needs = &with_ssl },
    { TLS(ssl_ciphers, label), .max = TEXT_MAX, .needs = &with_old_tls },
    { TLS(ssl_ciphersuites, label), .max = TEXT_MAX, .needs = &with_tls_1_3 },
    { TLS(ssl_alpn, words), .max = ALPN_NAME_MAX, .needs = &with_ssl },
    { TLS(ssl_groups, label), .max = TEXT_MAX, .needs = &with_ssl },
    { TLS(ssl_signature_algorithms, label), .max = TEXT_MAX, .needs = &with_ssl },
    { TLS(ssl_psk_file, path), .max = PATH_MAX - 1, .needs = &with_ssl },
    { TLS(ssl_authority, path), .max = PATH_MAX - 1, .needs = &with_use_for_authority },
    { TLS(ssl_authority_key, choice), .initial = "ec", .choices = key_kind_names,
      .needs = &with_authority, .differs_if_written = has_authority },
    { TLS(ssl_names, host_names), .max = HOST_NAME_LENGTH_MAX, .needs = &with_generated },
    { TLS(ssl_fault, choice), .initial = "none", .choices = certificate_fault_names,
      .needs = &with_ssl },
    { TLS(ssl_key_log, path), .max = PATH_MAX - 1, .needs = &with_ssl },

    { TCP(ssl_record_size, record_size), .initial = "match", .min = 512, .max = 16384,
      .needs = &with_tcp_tls },
    { UDP(dtls_mtu, integer), .initial = "1200", .min = 256, .max = 16384, .needs = &with_dtls },

    { LISTENER(allow, networks) },
    { LISTENER(deny, networks), .adds_to_top_level = true },
    { TCP(proxy_protocol, boolean), .initial = "false" },
    { TCP(proxy_trusted, networks), .needs = &with_proxy },
    { SESSION(greeting, greeting), .max = GREETING_TEMPLATE_MAX },
    { UDP(udp_any_source_port, networks) },
    { UDP(udp_rate, integer), .initial = "10000", .max = INT_MAX, .differs_if_written = has_udp },
    { UDP(udp_sockets, integer), .initial = "1", .min = 1, .max = WORKERS_MAX },
    { UDP(udp_greeting, greeting), .max = GREETING_TEMPLATE_MAX },
    { FAULT(PROTOCOL_UDP, udp_loss_percent, percent), .initial = "0", .max = 100 },
    { FAULT(PROTOCOL_UDP, udp_duplicate_percent, percent), .initial = "0", .max = 100 },
    { FAULT(PROTOCOL_UDP, udp_delay_ms, milliseconds), .initial = "0", .max = HOUR_MS },
    { FAULT(PROTOCOL_UDP, udp_jitter_ms, milliseconds), .initial = "0", .max = HOUR_MS },
    { FAULT(PROTOCOL_BOTH, fault_seed, optional_integer), .initial = "none", .max = INT_MAX },

    { FAULT(PROTOCOL_TCP, fault_layer, choice), .initial = "payload", .choices = layers },
    { FAULT(PROTOCOL_TCP, delay_ms, milliseconds), .initial = "0", .max = HOUR_MS },
    { FAULT(PROTOCOL_TCP, jitter_ms, milliseconds), .initial = "0", .max = HOUR_MS },
    { FAULT(PROTOCOL_TCP, rate_limit, integer), .initial = "0", .max = INT_MAX },
    { FAULT(PROTOCOL_TCP, read_rate_limit, integer), .initial = "0", .max = INT_MAX },
    { FAULT(PROTOCOL_TCP, fragment_size, integer), .initial = "0", .max = INT_MAX },
    { FAULT(PROTOCOL_TCP, close_after, optional_integer), .initial = "none",
      .max = BYTE_COUNT_MAX },
    { FAULT(PROTOCOL_TCP, close_on, text), .max = TEXT_MAX },
    { FAULT(PROTOCOL_TCP, close_with, choice), .initial = "fin", .choices = close_with_names,
      .needs = &with_ending },
};

const size_t key_count = COUNT_OF(keys);

const struct key *key_find(const char *name)
{
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (text_names_match(key->name, name))
            return key;
    return NULL;
}

void *key_value(const struct key *key, const struct listener_settings *listener)
{
    return (key->is_for_listener ? (char *)listener : (char *)listener->owner) + key->offset;
}

const struct origin *key_origin(const struct key *key, const struct listener_settings *listener)
{
    return &listener->origins[key - keys];
}

bool key_is_set(const struct key *key, const struct listener_settings *listener)
{
    return key_origin(key, listener)->source != FROM_DEFAULT;
}

bool key_is_written(const struct key *key, const struct listener_settings *listener)
{
    return key_is_set(key, listener) && !key_origin(key, listener)->is_inherited;
}

bool key_has_value(const struct key *key, const struct listener_settings *listener)
{
    return !key->kind->is_none || !key->kind->is_none(key_value(key, listener));
}

bool key_values_equal(const struct key *key, const struct listener_settings *a,
                      const struct listener_settings *b)
{
    const void *first = key_value(key, a);
    const void *second = key_value(key, b);
    return key->kind->equals ? key->kind->equals(first, second)
                             : memcmp(first, second, key->size) == 0;
}

bool key_fits_protocol(const struct key *key, const struct listener_settings *listener)
{
    return protocols_meet(key->protocol, listener->protocol) ||
           (key->fits_dtls && listener->dtls) ||
           (key->covers_listener && key_is_set(key, listener));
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

static bool has_swapped_pair(const char *typed, const char *known)
{
    for (; *typed && text_fold(*typed) == *known; typed++)
        known++;
    return *typed && *known && text_fold(typed[0]) == known[1] && text_fold(typed[1]) == known[0] &&
           text_names_match(typed + 2, known + 2);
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
            int replaced = diagonal + (text_fold(typed[i - 1]) != *letter);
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

/* One slip in three letters, or a name that was cut short or added to. */
static bool is_near(const char *typed, const char *known)
{
    size_t length = strlen(typed);
    return (size_t)distance(typed, known) <= MAX(length, 3) ||
           (length >= 3 && strcasestr(known, typed));
}

const char *suggest_key(const char *name)
{
    /* What other daemons call the same thing. */
    static const char *const synonyms[][2] = {
        { "bind", "address" },           { "host", "address" },  { "ip", "address" },
        { "threads", "worker_threads" }, { "tls", "ssl" },       { "cert", "ssl_certificate" },
        { "debug", "log_level" },        { "log", "log_level" },
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (text_names_match(synonyms[i][0], name))
            return synonyms[i][1];

    const char *nearest = "listeners";
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (distance(name, key->name) < distance(name, nearest))
            nearest = key->name;
    return is_near(name, nearest) ? nearest : NULL;
}

enum { VALUE_SIZE = 512 };

/* NULL without memory. */
static const char *show_value(char text[static VALUE_SIZE], const struct key *key,
                              const struct settings *settings)
{
    if (!key_has_value(key, &settings->top))
        return "none";
    FILE *file = fmemopen(text, VALUE_SIZE, "w");
    if (!file)
        return NULL;
    key->kind->write(key, key_value(key, &settings->top), file);
    fclose(file);
    return text;
}

bool settings_check_reload(const struct settings *running, const struct settings *wanted,
                           struct error *error)
{
    bool can_reload = true;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!key->needs_restart || key_values_equal(key, &running->top, &wanted->top))
            continue;
        const char *before = show_value((char[VALUE_SIZE]){ 0 }, key, running);
        const char *after = show_value((char[VALUE_SIZE]){ 0 }, key, wanted);
        if (!before || !after)
            return fail_memory(error);
        can_reload = fail(error, "%s: %s changed from %s to %s, which needs a restart",
                          PLACE_OF(&wanted->top, key->name), key->name, before, after);
    }
    return can_reload;
}

bool settings_tls_equal(const struct listener_settings *a, const struct listener_settings *b)
{
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (key->shapes_tls_context && !key_values_equal(key, a, b))
            return false;
    return true;
}

const char *settings_place(char place[static PLACE_SIZE], const struct listener_settings *listener,
                           const char *key_name)
{
    const char *path = listener->owner->path;
    const struct origin *origin = key_origin(key_find(key_name), listener);
    if (origin->source == FROM_DEFAULT)
        origin = &listener->entry;
    if (origin->source == FROM_DEFAULT)
        return path ? path : "default settings";
    return document_place(place, origin->source == FROM_FILE ? path : NULL, origin->line);
}
