#include "echod/admin/status.h"

#include "echod/threads/worker.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { JSON_STYLE = JSON_COMPACT | JSON_REAL_PRECISION(12) };

static json_t *json_of_value(const struct field *field)
{
    switch (field->kind) {
    case VALUE_NUMBER:
        return json_integer((json_int_t)field->number);
    case VALUE_DECIMAL:
        return json_real(round(field->decimal * pow(10, field->places)) / pow(10, field->places));
    case VALUE_FLAG:
    case VALUE_BOOLEAN:
        return json_boolean(field->number);
    case VALUE_ADDRESS:
        return json_string(ADDRESS_TEXT(field->address));
    default:
        return json_string(field->text);
    }
}

/* NULL without memory. */
static json_t *json_of_fields(struct fields fields)
{
    json_t *object = json_object();
    for (const struct field *field = fields.items; field < fields.items + fields.count; field++) {
        if (field->kind != VALUE_ABSENT &&
            json_object_set_new(object, field->key, json_of_value(field)) < 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

struct report {
    struct caller *caller;
    bool as_json;
    bool has_failed;
};

static int add_bytes(const char *bytes, size_t size, void *context)
{
    struct report *report = context;
    report->has_failed |= evbuffer_add(report->caller->answer, bytes, size) < 0;
    return 0;
}

/* It takes the reference, and NULL means that memory ran out. */
static void add_json(struct report *report, json_t *json)
{
    report->has_failed |= json_dump_callback(json, add_bytes, report, JSON_STYLE) < 0;
    json_decref(json);
}

static void add_line(struct report *report, const char *heading, struct fields fields)
{
    struct line line;
    line.size = 0;
    line_printf(&line, "%s", heading);
    line_add_text_fields(&line, fields);
    line_printf(&line, "\n");
    add_bytes(line.bytes, line.size, report);
}

static void add_row(struct report *report, const char *heading, json_t *array, struct fields fields)
{
    if (report->as_json)
        report->has_failed |= json_array_append_new(array, json_of_fields(fields)) < 0;
    else
        add_line(report, heading, fields);
}

static void send_report(struct report *report)
{
    if (report->as_json)
        add_bytes("\n", 1, report);
    struct error error = { 0 };
    if (report->has_failed)
        fail_memory(&error);
    control_answer(report->caller, &error);
}

/* Sockets that share one line: a listener's range of ports, on one address and of one protocol. */
struct socket_row {
    const struct listener_entry *first;
    size_t count;
    char ports[PORTS_TEXT_SIZE];
    struct field fields[11];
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
    const struct injected_faults *injected = listener->injected;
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
        field_text("injected", injected && *injected->description ? injected->description : NULL),
    };
    return (struct fields){ memcpy(row->fields, fields, sizeof fields), COUNT_OF(fields) };
}

void status_log_listeners(const struct listener_set *set)
{
    for (struct socket_row row = { 0 }; log_enabled(LEVEL_INFO) && next_row(&row, set);)
        log_write(&(struct log_record){
            .level = LEVEL_INFO, .message = "listening", .fields = describe(&row) });
}

static json_t *add_array(json_t *object, const char *key)
{
    json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

void status_answer(const struct server *server, const struct listener_set *http,
                   struct caller *caller, bool as_json)
{
    struct report report = { .caller = caller, .as_json = as_json };
    uint16_t metrics_port = http->entry_count > 0 ? http->entries->socket->address.port : 0;
    const struct fields process =
        FIELDS(field_text("version", PACKAGE_VERSION), field_number("pid", getpid()),
               field_text("state", server->is_stopping ? "stopping" : "running"),
               field_decimal("uptime", clock_seconds(clock_now() - server->started_at), 1),
               field_number("connections", server->admission.open),
               field_if(metrics_port, field_number("metrics_port", metrics_port)),
               field_if(server->injected_connections > 0,
                        field_number("injected_connections", server->injected_connections)));
    json_t *top = as_json ? json_of_fields(process) : NULL;
    if (!as_json)
        add_line(&report, "echod", process);

    json_t *listeners = add_array(top, "listeners");
    report.has_failed |= as_json && !listeners;
    for (struct socket_row row = { 0 }; next_row(&row, server->listener_set);)
        if (row.first->socket->fd >= 0)
            add_row(&report, "listener", listeners, describe(&row));
    json_t *workers = add_array(top, "workers");
    for (unsigned i = 0; i < server->worker_count; i++)
        add_row(&report, "", workers,
                FIELDS(field_number("worker", i),
                       field_number("connections", server->gauges[i].clients)));
    if (as_json)
        add_json(&report, top);
    send_report(&report);
}

struct listing {
    struct report report;
    unsigned *waiting;
};

/* The array of a million clients would take a gigabyte as a tree, so it is written row by row. */
static void add_client(struct report *report, const struct client_facts *facts, bool is_first)
{
    const struct fields fields =
        FIELDS(field_number("id", facts->client.id), field_text("listener", facts->listener),
               field_address("client", &facts->client.address),
               field_number("worker", facts->client.worker),
               field_decimal("seconds", clock_seconds(facts->age), 3),
               field_number("received", facts->client.received),
               field_number("sent", facts->client.sent), field_number("buffered", facts->buffered),
               field_if(facts->is_tcp, field_decimal("rtt_ms", facts->rtt_ms, 3)),
               field_text("tls_version", facts->tls_version),
               field_if(facts->is_injected, field_flag("injected", true)));
    if (report->as_json) {
        add_bytes(",", !is_first, report);
        add_json(report, json_of_fields(fields));
    } else {
        add_line(report, "", fields);
    }
}

static void finish_listing(void *context, const struct client_facts *const *clients, size_t count)
{
    struct listing *listing = context;
    struct report *report = &listing->report;
    report->has_failed = !clients;
    add_bytes("[", report->as_json, report);
    for (size_t i = 0; clients && i < count; i++)
        add_client(report, clients[i], i == 0);
    add_bytes("]", report->as_json, report);
    send_report(report);
    --*listing->waiting;
    free(listing);
}

void status_list_clients(const struct server *server, unsigned *waiting, struct caller *caller,
                         bool as_json)
{
    if (*waiting >= CONTROL_WAITING_MAX) {
        control_refuse(caller, CONTROL_WORKER_IS_LATE);
        return;
    }
    struct listing *listing = malloc(sizeof *listing);
    if (!listing) {
        send_report(&(struct report){ .caller = caller, .has_failed = true });
        return;
    }
    *listing = (struct listing){ { .caller = caller, .as_json = as_json }, waiting };
    ++*waiting;
    workers_list_clients(server, finish_listing, listing);
}
