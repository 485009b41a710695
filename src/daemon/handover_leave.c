#include "daemon/handover.h"

#include "daemon/parcel.h"
#include "daemon/systemd.h"
#include "echo/keep.h"

#include <errno.h>
#include <string.h>

static size_t store(struct parcel *parcel, const char *name)
{
    if (parcel_seal(parcel) && !systemd_store(parcel->receiving_end, name)) {
        parcel->failure = errno;
        parcel->sent = 0;
    }
    if (parcel->sent < parcel->added)
        log_error("cannot hand over what=%s lost=%zu cause=%s", name, parcel->added - parcel->sent,
                  QUOTED(strerror(parcel->failure)));
    parcel_close(parcel);
    return parcel->sent;
}

static size_t leave_listeners(const struct roster *roster)
{
    struct parcel parcel;
    parcel_open(&parcel);
    for (size_t i = 0; i < roster->entry_count; i++) {
        const struct roster_entry *entry = &roster->entries[i];
        struct record record = { .has_any_port = entry->has_any_port };
        memcpy(record.listener, entry->given_name, sizeof record.listener);
        /* systemd passes an activated socket again by itself. */
        if (!entry->endpoint->is_activated)
            parcel_add(&parcel, entry->endpoint->fd, &record);
    }
    return store(&parcel, STORED_LISTENERS);
}

static void add_connection(void *parcel, const struct arrival *arrival,
                           const struct history *history)
{
    struct record record = { .client = arrival->client,
                             .echoed = history->echoed,
                             .opened_at = history->opened_at,
                             .owed = history->owed,
                             .owed_size = history->owed_size };
    memcpy(record.listener, arrival->profile->name, sizeof record.listener);
    parcel_add(parcel, arrival->fd, &record);
}

static size_t leave_connections(const struct service *service)
{
    struct parcel parcel;
    parcel_open(&parcel);
    for (unsigned i = 0; i < service->worker_count; i++) {
        const struct loop *loop = group_loop(service->workers, i);
        if (loop_has_ended(loop))
            keep_list(loop_state(loop), add_connection, &parcel);
    }
    return store(&parcel, STORED_CONNECTIONS);
}

void handover_return_sockets(const struct roster *roster)
{
    if (roster && roster->entry_count > 0)
        leave_listeners(roster);
}

void handover_leave(const struct roster *roster, const struct service *service)
{
    size_t listeners = leave_listeners(roster);
    size_t connections = leave_connections(service);
    log_info("handed over listeners=%zu connections=%zu", listeners, connections);
}
