#include "echod/handover/leave.h"

#include "echod/handover/bundle.h"
#include "echod/handover/store.h"
#include "echod/threads/worker.h"

#include <errno.h>
#include <string.h>

static void log_loss(const char *what, size_t lost, const char *cause)
{
    if (lost > 0)
        log_error("cannot hand over", field_text("what", what), field_number("lost", lost),
                  field_text("cause", cause));
}

/* Returns how many sockets were stored. Those are the first that were added. */
static size_t store(struct handover_bundle *bundle, const char *name)
{
    if (handover_bundle_seal(bundle) && !store_add(bundle->receiving_end, name)) {
        bundle->failure = errno;
        bundle->sent = 0;
    }
    log_loss(name, bundle->added - bundle->sent, strerror(bundle->failure));
    handover_bundle_close(bundle);
    return bundle->sent;
}

static size_t leave_listeners(const struct listener_set *set)
{
    struct handover_bundle bundle;
    handover_bundle_open(&bundle);
    for (size_t i = 0; i < set->entry_count; i++) {
        const struct listener_entry *entry = &set->entries[i];
        struct handover_record record = { .has_any_port = entry->has_any_port, .service = "-" };
        memcpy(record.listener, entry->given_name, sizeof record.listener);
        /* systemd passes an activated socket again by itself. */
        if (!entry->socket->is_activated)
            handover_bundle_add(&bundle, entry->socket->fd, &record);
    }
    return store(&bundle, STORED_LISTENERS);
}

static bool add_connection(void *bundle, const struct accepted_socket *connection)
{
    const struct client *client = &connection->client;
    struct handover_record record = { .client = client->address,
                                      .received = client->received,
                                      .sent = client->sent,
                                      .opened_at = client->opened_at,
                                      .unsent = connection->kept->unsent,
                                      .unsent_size = connection->kept->unsent_size };
    memcpy(record.listener, client->listener->name, sizeof record.listener);
    snprintf(record.service, sizeof record.service, "%s", connection->kept->service->name);
    handover_bundle_add(bundle, connection->fd, &record);
    return true;
}

static bool is_among_stored(void *context, const struct accepted_socket *connection)
{
    size_t *stored_left = context;
    if (*stored_left == 0)
        return false;
    --*stored_left;
    return true;
}

/* Returns how many connections it could not reach, because their worker is stuck. */
static size_t visit_kept(const struct server *server, const bool has_ended[], kept_visitor *visit,
                         void *context)
{
    size_t unreached = 0;
    for (unsigned i = 0; i < server->worker_count; i++) {
        if (has_ended[i])
            worker_visit_kept(group_loop(server->workers, i), visit, context);
        else
            unreached += (size_t)server->gauges[i].clients;
    }
    return unreached;
}

static size_t leave_connections(const struct server *server)
{
    bool has_ended[WORKERS_MAX];
    for (unsigned i = 0; i < server->worker_count; i++)
        has_ended[i] = loop_has_ended(group_loop(server->workers, i));

    struct handover_bundle bundle;
    handover_bundle_open(&bundle);
    log_loss(STORED_CONNECTIONS, visit_kept(server, has_ended, add_connection, &bundle),
             "a worker does not answer");
    size_t stored = store(&bundle, STORED_CONNECTIONS);
    /* The second visit resets those that were lost, which must not look like a clean end. */
    visit_kept(server, has_ended, is_among_stored, &(size_t){ stored });
    return stored;
}

void handover_return_sockets(const struct listener_set *set)
{
    if (set->entry_count > 0)
        leave_listeners(set);
}

void handover_leave(const struct listener_set *set, const struct server *server)
{
    size_t listeners = leave_listeners(set);
    size_t connections = leave_connections(server);
    log_info("handed over", field_number("listeners", listeners),
             field_number("connections", connections));
}
