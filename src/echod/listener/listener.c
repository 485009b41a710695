#include "echod/listener/listener.h"

#include "echod/service/services.h"
#include "echod/settings/keys.h"
#include "echod/settings/rules.h"
#include "lib/tls/context.h"

#include <openssl/ssl.h>
#include <stdlib.h>

static SSL_CTX *find_context(const struct listener_settings *settings, bool is_dtls,
                             struct listener *const *others, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        SSL_CTX *context = is_dtls ? others[i]->dtls : others[i]->tls;
        if (context && settings_tls_equal(settings, others[i]->settings) && SSL_CTX_up_ref(context))
            return context;
    }
    return NULL;
}

static bool open_context(struct listener *listener, enum protocol half, struct keyring *keyring,
                         struct listener *const *others, size_t other_count, struct error *error)
{
    const struct listener_settings *settings = listener->settings;
    bool is_dtls = half == PROTOCOL_UDP;
    if (!keyring || !protocols_meet(listener->protocol, half) ||
        !(is_dtls ? settings->dtls : settings->ssl))
        return true;
    SSL_CTX **context = is_dtls ? &listener->dtls : &listener->tls;
    *context = find_context(settings, is_dtls, others, other_count);
    if (*context)
        return true;

    struct error cause = { 0 };
    struct tls_builder builder = { .options = &settings->tls,
                                   .keyring = keyring,
                                   .is_dtls = is_dtls,
                                   .is_quiet = listener->tls,
                                   .error = &cause };
    *context = tls_context_new(&builder);
    if (*context)
        return true;
    fail_at(error, PLACE_OF(settings, builder.culprit), &cause);
    if (!cause.out_of_resources)
        rules_advise_clear_text(settings, half, error);
    return false;
}

struct listener *listener_new(const struct listener_settings *settings, enum protocol protocol,
                              struct keyring *keyring, struct listener *const *others,
                              size_t other_count, struct error *error)
{
    const struct service *service = service_for(settings, error);
    if (!service)
        return NULL;
    struct listener *listener = malloc(sizeof *listener);
    if (!listener) {
        fail_memory(error);
        return NULL;
    }
    *listener = (struct listener){
        .settings = settings, .service = service, .protocol = protocol, .references = 1
    };
    settings_retain(settings->owner);
    if (open_context(listener, PROTOCOL_TCP, keyring, others, other_count, error) &&
        open_context(listener, PROTOCOL_UDP, keyring, others, other_count, error))
        return listener;
    listener_release(listener);
    return NULL;
}

void injected_faults_free(struct injected_faults *injected)
{
    if (injected)
        free(injected->description);
    free(injected);
}

struct listener *listener_retain(struct listener *listener)
{
    atomic_fetch_add(&listener->references, 1);
    return listener;
}

void listener_release(struct listener *listener)
{
    if (!listener || atomic_fetch_sub(&listener->references, 1) > 1)
        return;
    if (listener->counters)
        atomic_fetch_sub(&listener->counters->users, 1);
    injected_faults_free(listener->injected);
    SSL_CTX_free(listener->tls);
    SSL_CTX_free(listener->dtls);
    settings_release(listener->settings->owner);
    free(listener);
}

const struct port_range *listener_range_of(const struct listener *listener, uint16_t port)
{
    return listener->sole_port ? NULL : ports_find(&listener->settings->port, port);
}

bool listener_has_port(const struct listener *listener, uint16_t port)
{
    return listener->sole_port == port || listener_range_of(listener, port);
}

enum access listener_access(const struct listener *listener, const struct address *client)
{
    const struct networks *allow = &listener->settings->allow.networks;
    if (network_list_contains(&listener->settings->deny, client))
        return ACCESS_DENIED;
    if (listener->settings->allow.texts.count == 0)
        return ACCESS_OPEN;
    if (networks_contain_explicitly(allow, client))
        return ACCESS_NAMED;
    return networks_contain(allow, client) ? ACCESS_OPEN : ACCESS_NOT_ALLOWED;
}
