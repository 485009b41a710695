#include "echod/admin/http_sockets.h"

#include "echod/listener/binder.h"
#include "echod/settings/keys.h"
#include "lib/base/log.h"

#include <errno.h>

enum { BACKLOG = 128 };

struct binding {
    struct http_sockets *sockets;
    const struct http_sockets *held;
    bool freebind;
    struct address tried;
};

static void share_held(const struct http_sockets *held, bool shares)
{
    for (size_t i = 0; i < held->count; i++)
        listen_socket_share_port(held->all[i], shares);
}

static struct listen_socket *find_or_open(const struct binding *binding,
                                          const struct address *address)
{
    const struct http_sockets *held = binding->held;
    struct listen_options options = { .protocol = PROTOCOL_TCP,
                                      .backlog = BACKLOG,
                                      .freebind = binding->freebind };
    for (size_t i = 0; i < held->count; i++) {
        const struct address *other = &held->all[i]->address;
        if (other->port == address->port && address_same_ip(other, address))
            return listen_socket_retain(held->all[i]);
        options.shares_port |= other->port == address->port && address_overlaps(other, address);
    }
    share_held(held, options.shares_port);
    struct listen_socket *socket = listen_socket_open(address, &options);
    share_held(held, false);
    return socket;
}

static bool bind_address(void *context, struct address address)
{
    struct binding *binding = context;
    address.port = binding->tried.port;
    binding->tried = address;
    struct listen_socket *socket = find_or_open(binding, &address);
    if (!socket)
        return false;
    binding->sockets->all[binding->sockets->count++] = socket;
    binding->tried.port = socket->address.port;
    return true;
}

bool http_sockets_bind(struct http_sockets *sockets, const struct http_sockets *held,
                       const struct settings *settings, struct error *error)
{
    if (settings->metrics_port == NO_NUMBER)
        return true;
    struct binding binding = { sockets, held, .tried.port = (uint16_t)settings->metrics_port };
    binding.freebind = settings->top.freebind && !settings->metrics_address.ipv6_is_optional;
    sockets->has_any_port = settings->metrics_port == 0;
    if (sockets->has_any_port && held->has_any_port)
        binding.tried.port = held->all[0]->address.port;
    return binder_each_host(&settings->metrics_address, bind_address, &binding) ||
           fail_with_remedy(
               error,
               errno == EADDRNOTAVAIL
                   ? "check metrics_address; for an address that comes later, set freebind = true"
                   : "check metrics_address and metrics_port",
               "%s: cannot listen on %s", PLACE_OF(&settings->top, "metrics_port"),
               ADDRESS_TEXT(&binding.tried));
}

void http_sockets_commit(const struct http_sockets *sockets, const struct http_sockets *held)
{
    share_held(held, true);
    for (size_t i = 0; i < sockets->count; i++) {
        struct listen_socket *socket = sockets->all[i];
        listen_socket_warn_of_address(socket);
        listen_socket_share_port(socket, true);
        if (!listen_socket_listen(socket, BACKLOG))
            log_error("cannot listen", field_address("address", &socket->address), field_errno());
    }
    share_held(sockets, false);
}

void http_sockets_clear(struct http_sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++)
        listen_socket_release(sockets->all[i]);
    *sockets = (struct http_sockets){ 0 };
}
