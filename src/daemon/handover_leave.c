#include "daemon/handover.h"

#include "daemon/handover_bundle.h"
#include "daemon/systemd.h"
#include "echo/keep.h"

#include <errno.h>
#include <string.h>

static size_t store(struct handover_bundle *bundle, const char *name)
{
    if (handover_bundle_seal(bundle) && !systemd_store(bundle->receiving_end, name)) {
        bundle->failure = errno;
        bundle->sent = 0;
    }
    if (bundle->sent < bundle->added)
        log_error("cannot hand over what=%s lost=%zu cause=%s", name, bundle->added - bundle->sent,
                  QUOTED(strerror(bundle->failure)));
    handover_bundle_close(bundle);
    return bundle->sent;
}

static size_t leave_listeners(const struct listener_set *set)
{
    struct handover_bundle bundle;
    handover_bundle_open(&bundle);
    for (size_t i = 0; i < set->entry_count; i++) {
        const struct listener_entry *entry = &set->entries[i];
        struct handover_record record = { .has_any_port = entry->has_any_port };
        memcpy(record.listener, entry->given_name, sizeof record.listener);
        /* systemd passes an activated socket again by itself. */
        if (!entry->socket->is_activated)
            handover_bundle_add(&bundle, entry->socket->fd, &record);
    }
    return store(&bundle, STORED_LISTENERS);
}

static void add_connection(void *bundle, const struct accepted_socket *accepted,
                           const struct handover_state *handover)
{
    struct handover_record record = { .client = accepted->client,
                                      .echoed = handover->echoed,
                                      .opened_at = handover->opened_at,
                                      .unsent = handover->unsent,
                                      .unsent_size = handover->unsent_size };
    memcpy(record.listener, accepted->listener->name, sizeof record.listener);
    handover_bundle_add(bundle, accepted->fd, &record);
}

static size_t leave_connections(const struct server *server)
{
    struct handover_bundle bundle;
    handover_bundle_open(&bundle);
    for (unsigned i = 0; i < server->worker_count; i++) {
        const struct loop *loop = group_loop(server->workers, i);
        if (loop_has_ended(loop))
            keep_list(loop_state(loop), add_connection, &bundle);
    }
    return store(&bundle, STORED_CONNECTIONS);
}

void handover_return_sockets(const struct listener_set *set)
{
    if (set && set->entry_count > 0)
        leave_listeners(set);
}

void handover_leave(const struct listener_set *set, const struct server *server)
{
    size_t listeners = leave_listeners(set);
    size_t connections = leave_connections(server);
    log_info("handed over listeners=%zu connections=%zu", listeners, connections);
}
