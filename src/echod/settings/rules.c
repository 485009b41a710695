#include "echod/settings/rules.h"

#include "echod/settings/keys.h"
#include "lib/base/log.h"
#include "lib/tls/issuing/names.h"

#include <string.h>

static bool are_both_written(const struct listener_settings *listener, const char *a, const char *b)
{
    return key_is_written(key_find(a), listener) && key_is_written(key_find(b), listener);
}

static void refuse_for_protocol(const char *place, const struct key *key,
                                const struct listener_settings *listener, struct error *error)
{
    fail(error, "%s: %s does not apply to protocol = \"%s\"; remove it, or change protocol%s",
         place, key->name, protocol_names[listener->protocol],
         key->fits_dtls ? ". UDP takes it only with dtls = true" : "");
}

static void refuse_for_condition(const char *place, const struct key *key,
                                 const struct condition *unmet, struct error *error)
{
    fail(error, "%s: %s has no effect without %s; add that, or remove %s", place, key->name,
         unmet->remedy, key->name);
}

bool rules_check_applies(const struct key *key, const struct listener_settings *listener,
                         struct error *error)
{
    const struct condition *unmet = key_unmet_condition(key, listener);
    if (!key_fits_protocol(key, listener))
        refuse_for_protocol("command line", key, listener, error);
    else if (unmet)
        refuse_for_condition("command line", key, unmet, error);
    return key_applies(key, listener);
}

/* Resets each key of the other protocol to its default, so that it is not inherited. Writing such
 * a key is an error, except at the top level with its default value. */
static void apply_protocol(struct listener_settings *listener,
                           const struct listener_settings *defaults, struct error *error)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!key->is_for_listener || key->covers_listener || key_fits_protocol(key, listener))
            continue;
        void *value = key_value(key, listener);
        bool is_default = memcmp(value, key_value(key, defaults), key->size) == 0;
        if (key_is_written(key, listener) && (listener != &listener->owner->top || !is_default))
            refuse_for_protocol(PLACE_OF(listener, key->name), key, listener, error);
        memcpy(value, key_value(key, defaults), key->size);
    }
}

/* How narrowly a key is set: not at all, at the top of the file, by a flag, or in the listener. */
static int level_of(const struct listener_settings *listener, const char *key_name)
{
    const struct key *key = key_find(key_name);
    bool is_own = listener != &listener->owner->top && key_is_written(key, listener);
    return is_own ? FROM_COMMAND_LINE + 1 : (int)key_origin(key, listener)->source;
}

/* Either of ssl and dtls turns the other on, unless that is false at the same or a narrower level.
 * Otherwise one protocol would let in, in clear text, the clients that the other one checks. */
static void apply_encryption(struct listener_settings *listener, struct error *error)
{
    /* This is more likely a forgotten protocol than a wish for TLS. */
    if (listener->dtls && key_is_written(key_find("dtls"), listener) && !listener->ssl &&
        !key_is_set(key_find("protocol"), listener))
        refuse_for_protocol(PLACE_OF(listener, "dtls"), key_find("dtls"), listener, error);
    if (listener->ssl == listener->dtls)
        return;
    const char *on = listener->ssl ? "ssl" : "dtls";
    const char *off = listener->ssl ? "dtls" : "ssl";
    if (level_of(listener, off) >= level_of(listener, on))
        return;
    listener->ssl = listener->dtls = true;
    listener->implied_key = off;
}

static void apply_implied_values(struct listener_settings *listener)
{
    if ((listener->tls.ssl_client_ca || listener->tls.ssl_psk_file) &&
        !key_is_set(key_find("ssl_client_auth"), listener))
        listener->tls.ssl_client_auth = CLIENT_AUTH_REQUIRE;
    listener->tls.is_authority_key_set = key_is_set(key_find("ssl_authority_key"), listener);
    listener->udp_rate_is_set = key_is_set(key_find("udp_rate"), listener);

    /* A pointer and not a copy, since thousands of listeners may share a long list. */
    const struct listener_settings *top = &listener->owner->top;
    for (const struct key *key = keys; listener != top && key < keys + key_count; key++)
        if (key->adds_to_top_level && key_is_written(key, listener) && key_has_value(key, top))
            ((struct network_list *)key_value(key, listener))->inherited = key_value(key, top);
}

void rules_advise_clear_text(const struct listener_settings *listener, enum protocol half,
                             struct error *error)
{
    bool is_udp = half == PROTOCOL_UDP;
    if (text_equal(listener->implied_key, is_udp ? "dtls" : "ssl"))
        fail(error,
             "%s: %s covers %s too; to serve that in clear text, add %s = false; to the listener",
             PLACE_OF(listener, is_udp ? "ssl" : "dtls"), is_udp ? "ssl" : "dtls",
             is_udp ? "UDP" : "TCP", listener->implied_key);
}

/* Refuses a key that depends on an unset one, such as a certificate without `ssl`. An explicit
 * `ssl = false` is accepted: the user has turned TLS off and kept its settings. */
static void check_needs(const struct listener_settings *listener, bool for_listener,
                        struct error *error)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (key->is_for_listener != for_listener || !key_is_written(key, listener) ||
            !key_has_value(key, listener))
            continue;
        const struct condition *unmet = key_unmet_condition(key, listener);
        if (unmet && !key_is_set(key_find(unmet->key_name), listener))
            refuse_for_condition(PLACE_OF(listener, key->name), key, unmet, error);
    }
}

/* A listener that takes the key from the top level, if possible one where it applies. Or NULL. */
static const struct listener_settings *find_inheritor(const struct settings *settings,
                                                      const struct key *key)
{
    const struct listener_settings *inheritor = NULL;
    for (size_t i = 0; i < settings->listener_count; i++) {
        const struct listener_settings *listener = &settings->listeners[i];
        if (listener != &settings->top && key_is_written(key, listener) && !key->adds_to_top_level)
            continue;
        inheritor = listener;
        if (key_applies(key, inheritor))
            break;
    }
    return inheritor;
}

static void check_override_has_effect(const struct settings *settings, const struct key *key,
                                      struct error *error)
{
    const struct listener_settings *inheritor = find_inheritor(settings, key);
    if (inheritor && (key_applies(key, inheritor) || !key_has_value(key, inheritor)))
        return;
    if (!inheritor)
        fail(error,
             "command line: %s has no effect, since every listener sets its own; change it in "
             "listeners",
             key->name);
    else
        rules_check_applies(key, inheritor, error);
}

static void refuse_key(const struct listener_settings *listener, const char *key_name,
                       const char *problem, struct error *error)
{
    fail(error, "%s: %s %s", PLACE_OF(listener, key_name), key_name, problem);
}

static void check_tls(const struct listener_settings *listener, struct error *error)
{
    enum client_auth auth = listener->tls.ssl_client_auth;
    if (listener->tls.ssl_key && !listener->tls.ssl_certificate)
        refuse_key(listener, "ssl_key", "needs ssl_certificate; name the certificate's file too",
                   error);
    if ((auth == CLIENT_AUTH_REQUIRE || auth == CLIENT_AUTH_OPTIONAL) &&
        !listener->tls.ssl_client_ca && !listener->tls.ssl_authority &&
        !(auth == CLIENT_AUTH_REQUIRE && listener->tls.ssl_psk_file))
        refuse_key(
            listener, "ssl_client_auth",
            "needs ssl_client_ca; name the authority's file, set ssl_authority, or use \"any\"",
            error);
    if (auth == CLIENT_AUTH_NONE && listener->tls.ssl_client_ca &&
        key_is_written(key_find("ssl_client_ca"), listener))
        refuse_key(listener, "ssl_client_ca",
                   "has no effect with ssl_client_auth = \"none\"; remove one of them, or add "
                   "ssl_client_auth = \"require\"; beside it",
                   error);
    if (listener->tls.ssl_min_version > listener->tls.ssl_max_version)
        refuse_key(listener, "ssl_max_version", "is below ssl_min_version; change one of them",
                   error);
    if (listener->tls.ssl_ciphers && listener->tls.ssl_min_version == TLS_1_3 &&
        *listener->tls.ssl_ciphers != '@' &&
        are_both_written(listener, "ssl_ciphers", "ssl_min_version"))
        refuse_key(listener, "ssl_ciphers",
                   "has no effect with ssl_min_version = \"1.3\"; use ssl_ciphersuites", error);
    if (listener->tls.ssl_ciphersuites && listener->tls.ssl_max_version < TLS_1_3 &&
        are_both_written(listener, "ssl_ciphersuites", "ssl_max_version"))
        refuse_key(listener, "ssl_ciphersuites",
                   "has no effect with ssl_max_version below \"1.3\"; use ssl_ciphers", error);
}

static void check_generated_certificate(const struct listener_settings *listener,
                                        struct error *error)
{
    static const char is_unused[] = "has no effect beside ssl_certificate; remove one of them";
    const struct tls_options *tls = &listener->tls;
    if (tls->ssl_fault && !tls->ssl_authority)
        refuse_key(listener, "ssl_fault", "needs ssl_authority; name a directory for it", error);
    if (tls->ssl_fault && tls->ssl_certificate)
        refuse_key(listener, "ssl_fault", is_unused, error);
    static const char *const names[] = { "ssl_authority", "ssl_names" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct key *key = key_find(names[i]);
        if (key_has_value(key, listener) && key_is_written(key, listener) &&
            !key_applies(key, listener))
            refuse_key(listener, key->name, is_unused, error);
    }
    for (size_t i = 0; i < tls->ssl_names.count; i++)
        if (!names_is_valid(tls->ssl_names.items[i]))
            fail(error,
                 "%s: ssl_names has \"%s\"; give a host name in ASCII or an IP address, with no "
                 "port and no spaces",
                 PLACE_OF(listener, "ssl_names"), tls->ssl_names.items[i]);
}

bool rules_check_dtls(const struct listener_settings *listener, struct error *error)
{
    if (listener->tls.ssl_min_version <= TLS_1_2 && listener->tls.ssl_max_version >= TLS_1_2)
        return true;
    refuse_key(listener,
               listener->tls.ssl_min_version > TLS_1_2 ? "ssl_min_version" : "ssl_max_version",
               "leaves out 1.2, the only version for dtls; change it", error);
    rules_advise_clear_text(listener, PROTOCOL_UDP, error);
    return false;
}

/* Whoever gives -a expects nothing to listen elsewhere. */
static void check_address_flag(const struct listener_settings *listener, struct error *error)
{
    const struct listener_settings *top = &listener->owner->top;
    if (key_origin(key_find("address"), top)->source != FROM_COMMAND_LINE)
        return;
    for (size_t i = 0; i < listener->address.count; i++)
        if (!hosts_cover(&top->address, &listener->address.addresses[i]))
            fail(error,
                 "%s: the listener %s%s has its own address = \"%s\", beyond the command line's "
                 "\"%s\"; remove it, or put address in the file in place of the flag",
                 PLACE_OF(listener, "address"), listener->name ? "" : "on port ",
                 listener->name ? listener->name : PORTS_TEXT(&listener->port),
                 listener->address.text, top->address.text);
}

static bool hosts_overlap(const struct hosts *a, const struct hosts *b)
{
    for (size_t i = 0; i < a->count; i++)
        for (size_t j = 0; j < b->count; j++)
            if (address_overlaps(&a->addresses[i], &b->addresses[j]))
                return true;
    return false;
}

static void check_listener(const struct listener_settings *listener, struct error *error)
{
    const struct settings *settings = listener->owner;
    check_needs(listener, true, error);
    check_address_flag(listener, error);
    if (settings_encrypt(listener)) {
        unsigned earlier_problems = error->count;
        check_tls(listener, error);
        check_generated_certificate(listener, error);
        if (error->count > earlier_problems && listener->protocol != PROTOCOL_BOTH)
            rules_advise_clear_text(listener, listener->protocol, error);
    }
    if (settings_serve_dtls(listener))
        rules_check_dtls(listener, error);
    if (listener->proxy_protocol && listener->proxy_trusted.texts.count == 0)
        refuse_key(listener, "proxy_protocol",
                   "needs proxy_trusted; list the proxies that may send the header", error);
    if (settings->metrics_port > 0 &&
        ports_find(&listener->port, (uint16_t)settings->metrics_port) &&
        protocols_meet(listener->protocol, PROTOCOL_TCP) &&
        hosts_overlap(&listener->address, &settings->metrics_address))
        refuse_key(&settings->top, "metrics_port", "is also a listener's port; change one of them",
                   error);
}

static bool check_distinct(const struct listener_settings *listener,
                           const struct listener_settings *earlier, struct error *error)
{
    uint16_t shared = ports_first_shared(&listener->port, &earlier->port);
    if (shared && protocols_meet(listener->protocol, earlier->protocol) &&
        hosts_overlap(&listener->address, &earlier->address))
        return fail(error,
                    "%s: two listeners have port %hu (the other: %s); give each its own port or "
                    "address",
                    PLACE_OF(listener, "port"), shared, PLACE_OF(earlier, "port"));
    if (listener->name && earlier->name && strcmp(listener->name, earlier->name) == 0)
        return fail(error, "%s: two listeners have the name \"%s\" (the other: %s); change one",
                    PLACE_OF(listener, "name"), listener->name, PLACE_OF(earlier, "name"));
    return true;
}

void rules_log_warnings(const struct settings *settings)
{
    const char *unused = settings->top.tls.ssl_certificate;
    for (size_t i = 0; i < settings->listener_count; i++)
        if (settings_encrypt(&settings->listeners[i]))
            return;
    if (unused)
        log_warning("ssl_certificate is unused, since no listener serves TLS",
                    field_text("file", unused));
}

void rules_log_unused_keys(const struct settings *settings)
{
    const struct listener_settings *top = &settings->top;
    for (const struct key *key = keys; settings->listeners != top && key < keys + key_count;
         key++) {
        if (!key->is_for_listener || !key_is_written(key, top) ||
            key_values_equal(key, top, &settings->defaults))
            continue;
        const struct listener_settings *inheritor = find_inheritor(settings, key);
        /* rules_log_warnings has a warning of its own for an unused certificate. */
        if (!inheritor ||
            (!key_applies(key, inheritor) && !text_equal(key->name, "ssl_certificate")))
            log_warning("no listener uses this top-level key", field_text("key", key->name),
                        field_text("place", PLACE_OF(top, key->name)),
                        field_text("cause",
                                   inheritor ? "it applies to none of them" : "each sets its own"));
    }
}

/* With no word on ssl anywhere, these keys look like a check of clients that is not there. */
static void check_clients_are_checked(const struct settings *settings, struct error *error)
{
    static const char *const names[] = { "ssl_client_ca", "ssl_psk_file" };
    for (size_t i = 0; i < settings->listener_count; i++)
        if (key_is_set(key_find("ssl"), &settings->listeners[i]) ||
            key_is_set(key_find("dtls"), &settings->listeners[i]))
            return;
    for (size_t i = 0; settings->listeners != &settings->top && i < COUNT_OF(names); i++) {
        const struct key *key = key_find(names[i]);
        if (key_origin(key, &settings->top)->source == FROM_FILE &&
            key_has_value(key, &settings->top))
            refuse_for_condition(PLACE_OF(&settings->top, key->name), key,
                                 key_unmet_condition(key, &settings->top), error);
    }
}

void rules_apply(struct settings *settings, struct error *error)
{
    check_needs(&settings->top, false, error);
    for (size_t i = 0; i < settings->listener_count; i++) {
        struct listener_settings *listener = &settings->listeners[i];
        apply_encryption(listener, error);
        apply_protocol(listener, &settings->defaults, error);
        apply_implied_values(listener);
        check_listener(listener, error);
        for (size_t j = 0; j < i && check_distinct(listener, &settings->listeners[j], error); j++)
            continue;
    }
    check_clients_are_checked(settings, error);
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (key_origin(key, &settings->top)->source == FROM_COMMAND_LINE)
            check_override_has_effect(settings, key, error);
}
