#include "daemon/handover.h"

#include "daemon/parcel.h"
#include "daemon/systemd.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PLACING_PATIENCE (5 * SECOND)

struct adoption {
    struct roster *roster;
    struct service *service;
    size_t adopted;
    size_t refused;
    nanos deadline;
};

static void unpack_each(const struct inheritance *inheritance, const char *name,
                        void (*take)(void *context, int fd, const struct record *), void *context)
{
    bool was_stored = false;
    for (int i = 0; i < inheritance->count; i++) {
        if (strcmp(inheritance->names[i], name) != 0)
            continue;
        was_stored = true;
        size_t closed = parcel_unpack(SYSTEMD_FIRST_FD + i, take, context);
        if (closed > 0)
            log_warning("cannot read the hand-over record what=%s closed=%zu", name, closed);
        close(SYSTEMD_FIRST_FD + i);
    }
    if (was_stored)
        systemd_notify("FDSTOREREMOVE=1\nFDNAME=%s", name);
}

static void take_listener(void *sockets, int fd, const struct record *record)
{
    struct endpoint *endpoint = endpoint_adopt(fd);
    struct roster_entry *entry = endpoint ? roster_add(sockets, endpoint, NULL) : NULL;
    if (!entry) {
        log_warning("cannot take over a listener cause=\"%m\"");
        return;
    }
    entry->has_any_port = record->has_any_port;
    memcpy(entry->given_name, record->listener, sizeof entry->given_name);
}

static bool take_activated(struct roster *sockets, int fd, struct error *error)
{
    struct endpoint *endpoint = endpoint_adopt(fd);
    if (!endpoint && errno != ENOMEM)
        return fail(error,
                    "echod.socket: descriptor %d is not a listening IP socket; give a port, and "
                    "keep Accept=no",
                    fd);
    if (endpoint)
        endpoint->is_activated = true;
    return (endpoint && roster_add(sockets, endpoint, NULL)) || fail_memory(error);
}

bool handover_take_sockets(struct inheritance *inheritance, struct error *error)
{
    inheritance->sockets = calloc(1, sizeof *inheritance->sockets);
    if (!inheritance->sockets)
        return fail_memory(error);
    inheritance->count = systemd_passed_descriptors(&inheritance->names);
    if (inheritance->count < 0)
        return fail_errno(error, "cannot take the descriptors that LISTEN_FDS names");

    for (int i = 0; i < inheritance->count; i++) {
        const char *name = inheritance->names[i];
        if (strcmp(name, STORED_LISTENERS) != 0 && strcmp(name, STORED_CONNECTIONS) != 0 &&
            !take_activated(inheritance->sockets, SYSTEMD_FIRST_FD + i, error))
            return false;
    }
    unpack_each(inheritance, STORED_LISTENERS, take_listener, inheritance->sockets);
    return true;
}

/* Takes the descriptor and the history. */
static void adopt(struct adoption *adoption, int fd, const struct address *client,
                  struct profile *profile, struct history *history)
{
    struct arrival arrival;
    if (!service_admit(adoption->service, &arrival, fd, client, profile, history)) {
        adoption->refused++;
        return;
    }
    while (!service_place(adoption->service, &arrival)) {
        if (clock_now() > adoption->deadline) {
            service_dismiss(adoption->service, &arrival);
            adoption->refused++;
            return;
        }
        nanosleep(&(struct timespec){ .tv_nsec = MILLISECOND }, NULL);
    }
    adoption->adopted++;
}

static void take_connection(void *context, int fd, const struct record *record)
{
    struct adoption *adoption = context;
    struct profile *profile = roster_find_by_name(adoption->roster, record->listener);
    if (!profile)
        profile = roster_find_by_socket(adoption->roster, fd);
    if (!profile)
        profile = roster_unlisted(adoption->roster, &adoption->service->ledger);
    struct history *history = profile ? malloc(sizeof *history + record->owed_size) : NULL;
    if (!history) {
        close(fd);
        adoption->refused++;
        return;
    }
    *history =
        (struct history){ record->echoed, record->opened_at,
                          memcpy(history + 1, record->owed, record->owed_size), record->owed_size };
    adopt(adoption, fd, &record->client, profile, history);
}

/* Clients that connected during the restart wait on the old socket, even if `address` changed. */
static void take_backlog(struct adoption *adoption, const struct endpoint *endpoint)
{
    struct address client;
    int fd;
    for (int i = 0; i < UINT16_MAX && (fd = endpoint_accept(endpoint, &client)) >= 0; i++) {
        struct profile *profile = roster_find_by_socket(adoption->roster, fd);
        if (profile)
            adopt(adoption, fd, &client, profile, NULL);
        else
            close(fd);
    }
}

void handover_take_connections(struct inheritance *inheritance, struct roster *roster,
                               struct service *service)
{
    struct adoption adoption = { roster, service, .deadline = clock_now() + PLACING_PATIENCE };
    unpack_each(inheritance, STORED_CONNECTIONS, take_connection, &adoption);
    for (size_t i = 0; i < inheritance->sockets->entry_count; i++)
        if (endpoint_is_spare(inheritance->sockets->entries[i].endpoint))
            take_backlog(&adoption, inheritance->sockets->entries[i].endpoint);
    if (adoption.adopted + adoption.refused > 0)
        log_at(adoption.refused ? LEVEL_WARNING : LEVEL_INFO,
               "took over connections=%zu refused=%zu", adoption.adopted, adoption.refused);
}

void handover_clear(struct inheritance *inheritance)
{
    roster_free(inheritance->sockets);
    for (int i = 0; i < inheritance->count; i++)
        free(inheritance->names[i]);
    free(inheritance->names);
    *inheritance = (struct inheritance){ 0 };
}
