#include "settings/keys.h"

#include "base/log.h"
#include "settings/kinds.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { HOUR = 3600, DAY = 24 * HOUR, YEAR = 365 * DAY, UNIX_PATH_LENGTH_MAX = 107 };

static bool has_ssl(const struct listener_settings *listener)
{
    return listener->ssl;
}

static const struct condition with_ssl = { "ssl", "ssl = true", has_ssl };

#define PROCESS(field, type)                                                                       \
    .name = #field, .kind = &kind_##type, .offset = offsetof(struct settings, field)
#define LISTENER(field, type)                                                                      \
    .name = #field, .kind = &kind_##type, .offset = offsetof(struct listener_settings, field),     \
    .is_for_listener = true

const struct key keys[] = {
    { PROCESS(boss_threads, integer), .initial = "1", .min = 1, .max = 64, .needs_restart = true },
    { PROCESS(worker_threads, integer), .initial = "0", .max = WORKERS_MAX, .needs_restart = true },
    { PROCESS(max_connections, integer), .initial = "0", .max = INT_MAX },
    { PROCESS(log_level, choice), .initial = "info", .choices = log_level_names },
    { PROCESS(shutdown_delay, seconds), .initial = "0", .max = DAY },
    { PROCESS(shutdown_quiet_period, seconds), .initial = "2", .max = DAY },
    { PROCESS(shutdown_timeout, seconds), .initial = "15", .max = DAY },
    { PROCESS(control_socket, path), .max = UNIX_PATH_LENGTH_MAX, .needs_restart = true },

    { LISTENER(port, integer), .initial = "8007", .max = 65535 },
    { LISTENER(address, hosts), .initial = "*" },
    { LISTENER(name, label), .max = LISTENER_NAME_MAX },
    { LISTENER(backlog, integer), .initial = "4096", .min = 1, .max = 65535 },
    { LISTENER(idle_timeout, seconds), .initial = "0", .max = YEAR },
    { LISTENER(tcp_keepalive, seconds), .initial = "0", .max = 32767 },
    { LISTENER(handshake_timeout, seconds), .initial = "10", .max = DAY },
    { LISTENER(ssl, boolean), .initial = "false" },
    { LISTENER(ssl_certificate, path), .max = PATH_MAX - 1, .needs = &with_ssl },
    { LISTENER(ssl_key, path), .max = PATH_MAX - 1, .needs = &with_ssl },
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

/* Levenshtein's distance, weighted in favour of a name that was cut short or added to. */
static int distance(const char *typed, const char *known)
{
    enum { COMPARED = 40, STEM = 5 };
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
    if (strcasestr(known, typed) || strncasecmp(known, typed, STEM) == 0)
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

bool key_applies(const struct key *key, const struct listener_settings *listener)
{
    return !key->needs || key->needs->holds(listener);
}
