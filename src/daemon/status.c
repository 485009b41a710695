#include "daemon/status.h"

#include "daemon/systemd.h"

#include <unistd.h>

enum { DESCRIPTION_SIZE = 2 * LOG_VALUE_SIZE };

static const char *describe(char text[static DESCRIPTION_SIZE], const struct listener_entry *entry)
{
    snprintf(text, DESCRIPTION_SIZE, "name=%s protocol=%s address=%s%s%s",
             QUOTED(entry->listener->name), protocol_names[entry->socket->protocol],
             ADDRESS_TEXT(&entry->socket->address),
             entry->listener->tls && entry->socket->protocol == PROTOCOL_TCP ? " ssl=true" : "",
             entry->socket->is_activated ? " activated=true" : "");
    return text;
}

void status_log_listeners(const struct daemon *daemon)
{
    char text[DESCRIPTION_SIZE];
    for (size_t i = 0; i < daemon->listener_set->entry_count; i++)
        log_info("listening %s", describe(text, &daemon->listener_set->entries[i]));
}

void status_notify(const struct daemon *daemon, const char *news)
{
    const struct listener_set *set = daemon->listener_set;
    char others[64] = "";
    if (set->entry_count > 1)
        snprintf(others, sizeof others, " and %zu more", set->entry_count - 1);
    long open = daemon->server.admission.open;
    systemd_notify("%s\nSTATUS=%s %s%s, %ld connection%s open%s", news,
                   daemon->is_stopping ? "Stopping on" : "Listening on",
                   ADDRESS_TEXT(&set->entries[0].socket->address), others, open,
                   open == 1 ? "" : "s",
                   daemon->last_reload_failed ? "; the last reload failed" : "");
}

void status_write(const struct daemon *daemon, struct evbuffer *answer)
{
    const struct server *server = &daemon->server;
    evbuffer_add_printf(answer, "echod version=%s pid=%d state=%s uptime=%.1f connections=%ld\n",
                        PACKAGE_VERSION, getpid(), daemon->is_stopping ? "stopping" : "running",
                        clock_seconds(clock_now() - daemon->started_at),
                        (long)server->admission.open);
    char text[DESCRIPTION_SIZE];
    for (size_t i = 0; i < daemon->listener_set->entry_count; i++)
        if (daemon->listener_set->entries[i].socket->fd >= 0)
            evbuffer_add_printf(answer, "listener %s\n",
                                describe(text, &daemon->listener_set->entries[i]));
    for (unsigned i = 0; i < server->worker_count; i++)
        evbuffer_add_printf(answer, "worker=%u connections=%ld\n", i, server_load(server, i));
}
