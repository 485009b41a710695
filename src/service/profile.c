#include "service/profile.h"

#include "proto/tls_context.h"

#include <openssl/ssl.h>
#include <stdlib.h>

static struct tls_options tls_options_of(const struct listener_settings *settings)
{
    return (struct tls_options){
        .certificate = settings->ssl_certificate,
        .key = settings->ssl_key,
        .client_ca = settings->ssl_client_ca,
        .client_auth = settings->ssl_client_auth,
        .min_version = settings->ssl_min_version,
        .max_version = settings->ssl_max_version,
        .ciphers = settings->ssl_ciphers,
        .ciphersuites = settings->ssl_ciphersuites,
        .alpn = &settings->ssl_alpn,
    };
}

static SSL_CTX *find_tls(const struct tls_options *options, struct profile *const *others,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct tls_options other = tls_options_of(others[i]->settings);
        if (others[i]->tls && tls_options_equal(options, &other) && SSL_CTX_up_ref(others[i]->tls))
            return others[i]->tls;
    }
    return NULL;
}

static bool open_tls(struct profile *profile, struct self_signed *self_signed,
                     struct profile *const *others, size_t other_count, struct error *error)
{
    const struct tls_options options = tls_options_of(profile->settings);
    profile->tls = find_tls(&options, others, other_count);
    if (profile->tls)
        return true;

    const char *culprit;
    struct error cause = { 0 };
    profile->tls = tls_context_new(&options, self_signed, &culprit, &cause);
    return profile->tls || fail_at(error, PLACE_OF(profile->settings, culprit), &cause);
}

struct profile *profile_new(const struct listener_settings *settings,
                            struct self_signed *self_signed, struct profile *const *others,
                            size_t other_count, struct error *error)
{
    struct profile *profile = malloc(sizeof *profile);
    if (!profile) {
        fail_memory(error);
        return NULL;
    }
    *profile = (struct profile){ .settings = settings,
                                 .protocol = settings->protocol,
                                 .port = (uint16_t)settings->port,
                                 .references = 1 };
    settings_retain(settings->owner);
    if (!settings->ssl || !self_signed ||
        open_tls(profile, self_signed, others, other_count, error))
        return profile;
    profile_release(profile);
    return NULL;
}

struct profile *profile_retain(struct profile *profile)
{
    atomic_fetch_add(&profile->references, 1);
    return profile;
}

void profile_release(struct profile *profile)
{
    if (!profile || atomic_fetch_sub(&profile->references, 1) > 1)
        return;
    if (profile->counters)
        atomic_fetch_sub(&profile->counters->users, 1);
    SSL_CTX_free(profile->tls);
    settings_release(profile->settings->owner);
    free(profile);
}

enum access profile_access(const struct profile *profile, const struct address *client)
{
    const struct networks *allow = &profile->settings->allow.networks;
    if (networks_contain(&profile->settings->deny.networks, client))
        return ACCESS_DENIED;
    if (allow->count == 0)
        return ACCESS_OPEN;
    if (networks_single_out(allow, client))
        return ACCESS_NAMED;
    return networks_contain(allow, client) ? ACCESS_OPEN : ACCESS_NOT_ALLOWED;
}
