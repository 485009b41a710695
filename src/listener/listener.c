#include "listener/listener.h"

#include "service/table.h"
#include "settings/compare.h"
#include "settings/place.h"
#include "tls/context.h"

#include <openssl/ssl.h>
#include <stdlib.h>

static SSL_CTX *find_tls(const struct listener_settings *settings, struct listener *const *others,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (others[i]->tls && settings_tls_equal(settings, others[i]->settings) &&
            SSL_CTX_up_ref(others[i]->tls))
            return others[i]->tls;
    return NULL;
}

static bool open_tls(struct listener *listener, struct self_signed *self_signed,
                     struct listener *const *others, size_t other_count, struct error *error)
{
    listener->tls = find_tls(listener->settings, others, other_count);
    if (listener->tls)
        return true;

    const char *culprit;
    struct error cause = { 0 };
    listener->tls = tls_context_new(&listener->settings->tls, self_signed, &culprit, &cause);
    return listener->tls || fail_at(error, PLACE_OF(listener->settings, culprit), &cause);
}

struct listener *listener_new(const struct listener_settings *settings,
                              struct self_signed *self_signed, struct listener *const *others,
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
        .settings = settings, .service = service, .protocol = settings->protocol, .references = 1
    };
    settings_retain(settings->owner);
    if (!settings->ssl || !self_signed ||
        open_tls(listener, self_signed, others, other_count, error))
        return listener;
    listener_release(listener);
    return NULL;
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
    SSL_CTX_free(listener->tls);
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
    if (networks_contain(&listener->settings->deny.networks, client))
        return ACCESS_DENIED;
    if (listener->settings->allow.texts.count == 0)
        return ACCESS_OPEN;
    if (networks_single_out(allow, client))
        return ACCESS_NAMED;
    return networks_contain(allow, client) ? ACCESS_OPEN : ACCESS_NOT_ALLOWED;
}
