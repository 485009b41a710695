#include "daemon/status.h"

#include "daemon/report.h"
#include "daemon/systemd.h"

#include <unistd.h>

#define SOCKET_FIELDS(entry)                                                                       \
    field_text("name", (entry)->listener->name),                                                   \
        field_text("protocol", protocol_names[(entry)->socket->protocol]),                         \
        field_address("address", &(entry)->socket->address),                                       \
        field_flag("ssl", (entry)->listener->tls && (entry)->socket->protocol == PROTOCOL_TCP),    \
        field_flag("activated", (entry)->socket->is_activated)

void status_log_listeners(const struct daemon *daemon)
{
    const struct listener_set *set = daemon->listener_set;
    for (size_t i = 0; i < set->entry_count; i++)
        log_info("listening", SOCKET_FIELDS(&set->entries[i]));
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

void status_answer(struct daemon *daemon, struct caller *caller, bool as_json)
{
    const struct server *server = &daemon->server;
    const struct listener_set *set = daemon->listener_set;
    struct error error = { 0 };
    struct report report = { .text = control_text(caller), .as_json = as_json, .error = &error };
    report_open_row(
        &report, "echod",
        FIELDS(field_text("version", PACKAGE_VERSION), field_number("pid", getpid()),
               field_text("state", daemon->is_stopping ? "stopping" : "running"),
               field_decimal("uptime", clock_seconds(clock_now() - daemon->started_at), 1),
               field_number("connections", server->admission.open)));

    report_json(&report, ",\"listeners\":[");
    for (size_t i = 0; i < set->entry_count; i++)
        if (set->entries[i].socket->fd >= 0)
            report_row(&report, "listener", FIELDS(SOCKET_FIELDS(&set->entries[i])));
    report_json(&report, "],\"workers\":[");
    for (unsigned i = 0; i < server->worker_count; i++)
        report_row(
            &report, NULL,
            FIELDS(field_number("worker", i), field_number("connections", server_load(server, i))));
    report_json(&report, "]}\n");
    control_answer(caller, &error);
}
