#include "echod/handover/take.h"

#include "echod/handover/bundle.h"
#include "echod/handover/store.h"
#include "echod/service/services.h"
#include "echod/threads/dispatch.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLACING_TIMEOUT (5 * SECOND)

struct adoption {
    struct listener_set *set;
    struct server *server;
    size_t adopted;
    size_t refused;
    nanos deadline;
};

static void unpack_each(const struct inheritance *inheritance, const char *name,
                        void (*take)(void *context, int fd, const struct handover_record *),
                        void *context)
{
    bool was_stored = false;
    for (int i = 0; i < inheritance->count; i++) {
        if (strcmp(inheritance->names[i], name) != 0)
            continue;
        was_stored = true;
        size_t closed = handover_bundle_unpack(STORE_FIRST_FD + i, take, context);
        if (closed > 0)
            log_warning("cannot read the hand-over record", field_text("what", name),
                        field_number("closed", closed));
        close(STORE_FIRST_FD + i);
    }
    if (was_stored)
        store_remove(name);
}

static void take_listener(void *sockets, int fd, const struct handover_record *record)
{
    struct listen_socket *socket = listen_socket_adopt(fd);
    struct listener_entry *entry = socket ? listener_set_add(sockets, socket, NULL) : NULL;
    if (!entry) {
        log_warning("cannot take over a listener", field_errno());
        return;
    }
    entry->has_any_port = record->has_any_port;
    memcpy(entry->given_name, record->listener, sizeof entry->given_name);
}

static bool take_activated(struct listener_set *sockets, int fd, struct error *error)
{
    struct listen_socket *socket = listen_socket_adopt(fd);
    if (!socket && errno != ENOMEM)
        return fail(error,
                    "echod.socket: descriptor %d is not a listening IP socket; give a port, and "
                    "keep Accept=no",
                    fd);
    if (socket)
        socket->is_activated = true;
    return (socket && listener_set_add(sockets, socket, NULL)) || fail_memory(error);
}

bool handover_take_sockets(struct inheritance *inheritance, struct listener_set *sockets,
                           struct error *error)
{
    inheritance->count = store_passed_descriptors(&inheritance->names);
    if (inheritance->count < 0)
        return fail_errno(error, "cannot take the descriptors that LISTEN_FDS names");

    for (int i = 0; i < inheritance->count; i++) {
        const char *name = inheritance->names[i];
        if (strcmp(name, STORED_LISTENERS) != 0 && strcmp(name, STORED_CONNECTIONS) != 0 &&
            !take_activated(sockets, STORE_FIRST_FD + i, error))
            return false;
    }
    unpack_each(inheritance, STORED_LISTENERS, take_listener, sockets);
    return true;
}

/* Takes the descriptor and the kept state, which a new client does not have. */
static void adopt(struct adoption *adoption, int fd, const struct handover_record *record,
                  struct listener *listener, struct kept_state *kept)
{
    struct accepted_socket accepted;
    if (!dispatch_admit(adoption->server, &accepted, fd, &record->client, listener, kept)) {
        adoption->refused++;
        return;
    }
    accepted.client.received = record->received;
    accepted.client.sent = record->sent;
    accepted.client.opened_at = record->opened_at;
    while (dispatch_connections(adoption->server, &accepted, 1) > 0) {
        if (clock_now() > adoption->deadline) {
            accepted_socket_dismiss(adoption->server, &accepted);
            adoption->refused++;
            return;
        }
        clock_sleep(MILLISECOND);
    }
    adoption->adopted++;
}

static void take_connection(void *context, int fd, const struct handover_record *record)
{
    struct adoption *adoption = context;
    struct listener *listener = listener_set_find_by_name(adoption->set, record->listener);
    if (!listener)
        listener = listener_set_find_by_socket(adoption->set, fd);
    if (!listener)
        listener = listener_set_unlisted(adoption->set, &adoption->server->registry);
    const struct service *service = service_named(record->service);
    struct kept_state *kept =
        listener && service ? malloc(sizeof *kept + record->unsent_size) : NULL;
    if (!kept) {
        socket_reset_on_close(fd);
        close(fd);
        adoption->refused++;
        return;
    }
    *kept = (struct kept_state){ .service = service,
                                 .unsent = memcpy(kept + 1, record->unsent, record->unsent_size),
                                 .unsent_size = record->unsent_size };
    adopt(adoption, fd, record, listener, kept);
}

/* Clients that connected during the restart wait on the old socket, even if `address` changed. */
static void take_backlog(struct adoption *adoption, const struct listen_socket *socket)
{
    struct address client;
    int fd;
    for (int i = 0; i < UINT16_MAX && (fd = listen_socket_accept(socket, &client)) >= 0; i++) {
        struct listener *listener = listener_set_find_by_socket(adoption->set, fd);
        if (listener)
            adopt(adoption, fd, &(struct handover_record){ .client = client }, listener, NULL);
        else
            close(fd);
    }
}

void handover_take_connections(struct inheritance *inheritance, struct listener_set *set,
                               struct server *server)
{
    struct adoption adoption = { set, server, .deadline = clock_now() + PLACING_TIMEOUT };
    unpack_each(inheritance, STORED_CONNECTIONS, take_connection, &adoption);
    const struct listener_set *inherited = server->listener_set;
    for (size_t i = 0; i < inherited->entry_count; i++)
        if (listener_set_drops(set, inherited->entries[i].socket))
            take_backlog(&adoption, inherited->entries[i].socket);
    handover_clear(inheritance);
    if (adoption.adopted + adoption.refused > 0)
        log_at(adoption.refused ? LEVEL_WARNING : LEVEL_INFO, "took over",
               field_number("connections", adoption.adopted),
               field_number("refused", adoption.refused));
}

void handover_clear(struct inheritance *inheritance)
{
    for (int i = 0; i < inheritance->count; i++)
        free(inheritance->names[i]);
    free(inheritance->names);
    *inheritance = (struct inheritance){ 0 };
}
