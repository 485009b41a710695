#include "echod/admin/status.h"

#include "echod/process/report.h"
#include "echod/process/systemd.h"

#include <string.h>
#include <unistd.h>

/* Sockets that share one line: a listener's range of ports, on one address and of one protocol. */
struct socket_row {
    const struct listener_entry *first;
    size_t count;
    char ports[PORTS_TEXT_SIZE];
    struct field fields[10];
};

static bool continues_row(const struct listener_entry *entry)
{
    const struct listen_socket *socket = entry->socket;
    const struct listen_socket *before = entry[-1].socket;
    return entry->listener == entry[-1].listener && socket->protocol == before->protocol &&
           socket->is_activated == before->is_activated &&
           address_same_ip(&socket->address, &before->address) &&
           (socket->address.port == before->address.port ||
            socket->address.port == before->address.port + 1);
}

/* Moves on to the row after this one, which starts zeroed. False: there is none. */
static bool next_row(struct socket_row *row, const struct listener_set *set)
{
    const struct listener_entry *end = set->entries + set->entry_count;
    row->first = row->first ? row->first + row->count : set->entries;
    if (row->first == end)
        return false;
    for (row->count = 1; row->first + row->count < end && continues_row(row->first + row->count);)
        row->count++;
    return true;
}

static struct fields describe(struct socket_row *row)
{
    const struct listener *listener = row->first->listener;
    const struct listen_socket *socket = row->first->socket;
    const struct ports ports = { &(struct port_range){
                                     socket->address.port,
                                     row->first[row->count - 1].socket->address.port },
                                 1 };
    size_t on_each_port = row->count / ports_size(&ports);
    const struct field fields[COUNT_OF(row->fields)] = {
        field_text("name", listener->name),
        field_text("protocol", protocol_names[socket->protocol]),
        field_address("address", &socket->address),
        field_flag("ssl", listener->tls && socket->protocol == PROTOCOL_TCP),
        field_flag("activated", socket->is_activated),
        field_if(ports_size(&ports) > 1, field_text("ports", ports_format(row->ports, &ports))),
        field_if(!text_equal(listener->service->name, "echo"),
                 field_text("service", listener->service->name)),
        field_if(on_each_port > 1, field_number("udp_sockets", on_each_port)),
        field_if(listener->dtls && socket->protocol == PROTOCOL_UDP, field_flag("dtls", true)),
        field_if(socket->protocol == PROTOCOL_UDP && listener_answers_only_local(listener),
                 field_text("clients", "local")),
    };
    return (struct fields){ memcpy(row->fields, fields, sizeof fields), COUNT_OF(fields) };
}

void status_log_listeners(const struct daemon *daemon)
{
    for (struct socket_row row = { 0 };
         log_enabled(LEVEL_INFO) && next_row(&row, daemon->listener_set);)
        log_write(&(struct log_record){
            .level = LEVEL_INFO, .message = "listening", .fields = describe(&row) });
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
    const struct http_sockets *http = &daemon->http.sockets;
    struct error error = { 0 };
    struct report report = { .text = control_text(caller), .as_json = as_json, .error = &error };
    report_open_row(
        &report, "echod",
        FIELDS(field_text("version", PACKAGE_VERSION), field_number("pid", getpid()),
               field_text("state", daemon->is_stopping ? "stopping" : "running"),
               field_decimal("uptime", clock_seconds(clock_now() - daemon->started_at), 1),
               field_number("connections", server->admission.open),
               field_if(http->count > 0,
                        field_number("metrics_port",
                                     http->count > 0 ? http->all[0]->address.port : 0))));

    report_json(&report, ",\"listeners\":[");
    for (struct socket_row row = { 0 }; next_row(&row, set);)
        if (row.first->socket->fd >= 0)
            report_row(&report, "listener", describe(&row));
    report_json(&report, "],\"workers\":[");
    for (unsigned i = 0; i < server->worker_count; i++)
        report_row(&report, NULL,
                   FIELDS(field_number("worker", i),
                          field_number("connections", server->gauges[i].clients)));
    report_json(&report, "]}\n");
    control_answer(caller, &error);
}
