#include "settings/rules.h"

#include "base/log.h"
#include "settings/kinds.h"

#include <string.h>

static bool is_written(const struct key *key, const struct listener_settings *listener)
{
    const struct origin *origin = key_origin(key, listener);
    return origin->source != FROM_DEFAULT && !origin->is_inherited;
}

/* A certificate without `ssl` is a slip. Beside `ssl = false`, it is kept for another day. */
static void check_needs(const struct listener_settings *listener, struct error *error)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!key->is_for_listener || !is_written(key, listener) || key_applies(key, listener) ||
            (key->kind->is_none && key->kind->is_none(key_value(key, listener))))
            continue;
        if (key_origin(key_find(key->needs->key_name), listener)->source == FROM_DEFAULT)
            fail(error, "%s: %s has no effect without %s; add that, or remove %s",
                 PLACE_OF(listener, key->name), key->name, key->needs->remedy, key->name);
    }
}

static void check_override_has_effect(const struct settings *settings, const struct key *key,
                                      struct error *error)
{
    bool is_taken = false;
    for (size_t i = 0; i < settings->listener_count; i++) {
        const struct listener_settings *listener = &settings->listeners[i];
        if (listener != &settings->top && is_written(key, listener))
            continue;
        if (key_applies(key, listener))
            return;
        is_taken = true;
    }
    if (is_taken)
        fail(error, "command line: %s has no effect without %s; add that, or remove %s", key->name,
             key->needs->remedy, key->name);
    else
        fail(error,
             "command line: %s has no effect, since every listener sets its own; change it in "
             "listeners",
             key->name);
}

static void check_tls(const struct listener_settings *listener, struct error *error)
{
    if (listener->ssl && listener->ssl_key && !listener->ssl_certificate)
        fail(error, "%s: ssl_key needs ssl_certificate; name the certificate's file too",
             PLACE_OF(listener, "ssl_key"));
}

static bool hosts_overlap(const struct hosts *a, const struct hosts *b)
{
    for (size_t i = 0; i < a->count; i++)
        for (size_t j = 0; j < b->count; j++)
            if (address_covers(&a->addresses[i], &b->addresses[j]) ||
                address_covers(&b->addresses[j], &a->addresses[i]))
                return true;
    return false;
}

static bool check_distinct(const struct listener_settings *listener,
                           const struct listener_settings *earlier, struct error *error)
{
    if (listener->port && listener->port == earlier->port &&
        hosts_overlap(&listener->address, &earlier->address))
        return fail(error,
                    "%s: two listeners have port %ld (the other: %s); give each its own port or "
                    "address",
                    PLACE_OF(listener, "port"), listener->port, PLACE_OF(earlier, "port"));
    if (listener->name && earlier->name && strcmp(listener->name, earlier->name) == 0)
        return fail(error, "%s: two listeners have the name \"%s\" (the other: %s); change one",
                    PLACE_OF(listener, "name"), listener->name, PLACE_OF(earlier, "name"));
    return true;
}

static void warn_of_unused_certificate(const struct settings *settings)
{
    const char *unused = settings->top.ssl_certificate;
    for (size_t i = 0; i < settings->listener_count; i++)
        if (settings->listeners[i].ssl)
            return;
    if (unused)
        log_warning("ssl_certificate is unused, since no listener serves TLS file=%s",
                    QUOTED(unused));
}

void rules_check(struct settings *settings, struct error *error)
{
    for (size_t i = 0; i < settings->listener_count; i++) {
        const struct listener_settings *listener = &settings->listeners[i];
        check_needs(listener, error);
        check_tls(listener, error);
        for (size_t j = 0; j < i && check_distinct(listener, &settings->listeners[j], error); j++)
            continue;
    }
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (key->is_for_listener && key_origin(key, &settings->top)->source == FROM_COMMAND_LINE)
            check_override_has_effect(settings, key, error);
    if (error->count == 0)
        warn_of_unused_certificate(settings);
}
