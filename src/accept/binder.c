#include "accept/binder.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/socket.h"
#include "listener/socket_buffer.h"
#include "settings/place.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <time.h>

enum { FREE_PORT_TRIES = 32 };

#define RETIREMENT_PAUSE (10 * MILLISECOND)

struct binder {
    struct listener_set *set;
    const struct listener_set *held;
    struct listener *listener;
    enum protocol protocol;
    struct address tried;
};

static bool overlaps(const struct binder *binder, const struct listen_socket *socket,
                     const struct address *address)
{
    return socket->protocol == binder->protocol && socket->address.port == address->port &&
           address_overlaps(&socket->address, address);
}

static bool is_served(const struct binder *binder, const struct address *address)
{
    for (size_t i = 0; i < binder->set->entry_count; i++) {
        const struct listener_entry *entry = &binder->set->entries[i];
        if (entry->listener == binder->listener && overlaps(binder, entry->socket, address))
            return true;
    }
    return false;
}

static struct listen_socket *find_held(const struct binder *binder, const struct address *address)
{
    for (size_t i = 0; i < binder->held->entry_count; i++) {
        struct listen_socket *socket = binder->held->entries[i].socket;
        if (listen_socket_is_unclaimed(socket) && overlaps(binder, socket, address) &&
            address_same_ip(&socket->address, address))
            return listen_socket_retain(socket);
    }
    return NULL;
}

static bool share_held(const struct binder *binder, const struct address *address, bool shares)
{
    bool any_overlaps = false;
    for (size_t i = 0; i < binder->held->entry_count; i++) {
        const struct listen_socket *socket = binder->held->entries[i].socket;
        if (listen_socket_is_unclaimed(socket) && overlaps(binder, socket, address)) {
            listen_socket_share_port(socket, shares);
            any_overlaps = true;
        }
    }
    return any_overlaps;
}

/* From "*" to "127.0.0.1", the new socket is bound beside the old, so that none is refused. */
static struct listen_socket *open_beside_held(const struct binder *binder,
                                              const struct address *address)
{
    const struct listener_settings *settings = binder->listener->settings;
    const struct listen_options options = { .protocol = binder->protocol,
                                            .backlog = (int)settings->backlog,
                                            .buffer_size = settings->socket_buffer,
                                            .shares_port = share_held(binder, address, true) };
    struct listen_socket *socket = listen_socket_open(address, &options);
    int cause = errno;
    share_held(binder, address, false);
    errno = cause;
    return socket;
}

static bool bind_address(void *context, struct address address)
{
    struct binder *binder = context;
    struct listener *listener = binder->listener;
    address.port = listener->port;
    binder->tried = address;
    if (is_served(binder, &address))
        return true;
    struct listen_socket *socket = find_held(binder, &address);
    if (!socket)
        socket = open_beside_held(binder, &address);
    if (!socket)
        return false;
    listener->port = socket->address.port;
    return listener_set_add(binder->set, socket, listener);
}

bool binder_each_host(const struct hosts *hosts, bool (*bind)(void *context, struct address),
                      void *context)
{
    struct address any_ipv4;
    address_parse(&any_ipv4, "0.0.0.0");
    for (const struct address *host = hosts->addresses; host < hosts->addresses + hosts->count;
         host++) {
        if (bind(context, *host))
            continue;
        bool lacks_ipv6 =
            !address_is_ipv4(host) && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL);
        if (!lacks_ipv6 || !hosts->ipv6_is_optional ||
            (address_is_wildcard(host) && !bind(context, any_ipv4)))
            return false;
    }
    return true;
}

static bool bind_sockets(struct binder *binder)
{
    const struct listener *listener = binder->listener;
    for (binder->protocol = PROTOCOL_TCP; binder->protocol < PROTOCOL_BOTH; binder->protocol++)
        if (protocols_meet(listener->protocol, binder->protocol) &&
            !binder_each_host(&listener->settings->address, bind_address, binder))
            return false;
    return true;
}

static bool report(const struct binder *binder, int cause, struct error *error)
{
    const char *key = "port";
    const char *remedy = "check address and port";
    if (cause == EADDRINUSE) {
        remedy = "stop the program that holds it, or choose another port";
    } else if (cause == EACCES) {
        remedy = "a port below 1024 needs root or CAP_NET_BIND_SERVICE";
    } else if (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT) {
        key = "address";
        remedy = "use an address of this machine, or \"*\"";
    } else if (cause == EMFILE) {
        remedy = "raise the descriptor limit, or use fewer listeners";
    } else if (error_is_shortage(cause)) {
        remedy = "give echod more of the machine, or use fewer listeners";
    }
    return fail(error, "%s: cannot listen on %s%s: %s; %s",
                PLACE_OF(binder->listener->settings, key), ADDRESS_TEXT(&binder->tried),
                binder->protocol == PROTOCOL_UDP ? " (UDP)" : "", strerror(cause), remedy);
}

static bool is_port_wanted(const struct listener_set *set, uint16_t port)
{
    for (size_t i = 0; i < set->listener_count; i++)
        if (set->listeners[i]->port == port)
            return true;
    return false;
}

/* The port that a listener with port = 0 had: by its name or, without one, by its order. */
static uint16_t find_former_port(const struct binder *binder)
{
    const char *name = binder->listener->settings->name;
    for (size_t i = 0; i < binder->held->entry_count; i++) {
        const struct listener_entry *entry = &binder->held->entries[i];
        if (entry->has_any_port && listen_socket_is_unclaimed(entry->socket) &&
            strcmp(entry->given_name, name ? name : "") == 0 &&
            !is_port_wanted(binder->set, entry->socket->address.port))
            return entry->socket->address.port;
    }
    return 0;
}

static bool bind_listener(struct binder *binder, struct error *error)
{
    struct listener *listener = binder->listener;
    if (listener->port == 0)
        listener->port = find_former_port(binder);
    size_t entries_before = binder->set->entry_count;
    bool takes_any_port = listener->port == 0;
    /* The free port that the first socket found may be taken for the second. */
    for (int tries = 1; !bind_sockets(binder); tries++) {
        if (!takes_any_port || errno != EADDRINUSE || tries == FREE_PORT_TRIES)
            return report(binder, errno, error);
        listener_set_truncate(binder->set, entries_before);
        listener->port = 0;
    }
    return true;
}

bool binder_bind(struct listener_set *set, const struct listener_set *held, struct error *error)
{
    for (size_t i = 0; i < set->listener_count; i++) {
        struct binder binder = { .set = set, .held = held, .listener = set->listeners[i] };
        if (!binder.listener->is_passed_port && !bind_listener(&binder, error))
            return false;
    }
    return true;
}

/* Closing a socket resets the handshakes that are under way, so those get a moment to end. */
static void retire_unused(const struct listener_set *held)
{
    bool any_retires = false;
    for (size_t i = 0; i < held->entry_count; i++) {
        const struct listen_socket *socket = held->entries[i].socket;
        /* No device has this index, so new clients go to an overlapping socket or are refused. */
        if (listen_socket_is_unclaimed(socket))
            any_retires |= socket_set(socket->fd, SOL_SOCKET, SO_BINDTOIFINDEX, INT_MAX);
    }
    if (any_retires)
        nanosleep(&(struct timespec){ .tv_nsec = RETIREMENT_PAUSE }, NULL);
}

void binder_commit(const struct listener_set *set, const struct listener_set *held)
{
    for (size_t i = 0; i < set->entry_count; i++) {
        struct listen_socket *socket = set->entries[i].socket;
        const struct listener *listener = set->entries[i].listener;
        listen_socket_size_buffers(socket, listener->settings->socket_buffer);
        if (i == 0 || listener != set->entries[i - 1].listener)
            socket_buffer_check(socket->fd, listener->settings->socket_buffer, listener->name);
        const struct binder binder = { .held = held, .protocol = socket->protocol };
        listen_socket_share_port(socket, share_held(&binder, &socket->address, true));
        if (!listen_socket_listen(socket, (int)listener->settings->backlog))
            log_error("cannot listen", field_address("address", &socket->address), field_errno());
        listen_socket_share_port(socket, false);
        share_held(&binder, &socket->address, false);
    }
    retire_unused(held);
}
