#include "echod/admin/admin.h"

#include "echod/admin/injection.h"
#include "echod/admin/metrics.h"
#include "echod/admin/status.h"
#include "echod/listener/binder.h"
#include "echod/settings/keys.h"

#include <string.h>

#define STALL_LIMIT (5 * SECOND)

static void answer_reload(struct admin *admin, struct caller *caller, const char *argument)
{
    admin->reload(admin->context, caller, argument);
}

static void answer_status(struct admin *admin, struct caller *caller, const char *argument)
{
    status_answer(admin->server, admin->http_set, caller, argument);
}

static void answer_clients(struct admin *admin, struct caller *caller, const char *argument)
{
    status_list_clients(admin->server, &admin->waiting_for_workers, caller, argument);
}

static void answer_fault(struct admin *admin, struct caller *caller, const char *argument)
{
    injection_request(admin->server, &admin->waiting_for_workers, caller, caller->request);
}

/* A request is a command, which may be followed by a space and an argument. */
static const struct {
    const char *pattern; /* One that ends in a slash or a space takes any text after that. */
    void (*answer)(struct admin *, struct caller *, const char *argument);
} commands[] = {
    { "reload", answer_reload },   { "check /", answer_reload },
    { "status", answer_status },   { "status json", answer_status },
    { "clients", answer_clients }, { "clients json", answer_clients },
    { "inject ", answer_fault },   { "heal ", answer_fault },
    { "drop ", answer_fault },
};

static void handle_request(void *admin, struct caller *caller, const char *request)
{
    const char *space = strchr(request, ' ');
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *pattern = commands[i].pattern;
        size_t length = strlen(pattern);
        if (strncmp(request, pattern, length + !strchr("/ ", pattern[length - 1])) == 0) {
            commands[i].answer(admin, caller, space ? space + 1 : NULL);
            return;
        }
    }
    control_refuse(caller,
                   CONTROL_UNKNOWN "; use reload, check, status, clients, inject, heal or drop");
}

static const char *write_metrics(void *context, struct evbuffer *body)
{
    struct admin *admin = context;
    return metrics_write(admin->server, &admin->http, body) ? NULL : "out of memory";
}

static const char *write_health(void *context, struct evbuffer *body)
{
    const struct admin *admin = context;
    evbuffer_add_printf(body, "ok\n");
    return server_longest_stall(admin->server) > STALL_LIMIT ? "a thread is stuck" : NULL;
}

static const char *write_readiness(void *context, struct evbuffer *body)
{
    const struct admin *admin = context;
    return admin->server->is_stopping ? "stopping" : write_health(context, body);
}

static const struct http_page pages[] = {
    { "/metrics", HTTP_PROMETHEUS_TYPE, write_metrics },
    { "/healthz", NULL, write_health },
    { "/readyz", NULL, write_readiness },
    { 0 },
};

static bool trusts_proxy(void *admin, const struct address *peer)
{
    const struct settings *settings = ((const struct admin *)admin)->server->listener_set->settings;
    for (size_t i = 0; i < settings->listener_count; i++)
        if (settings->listeners[i].proxy_protocol &&
            networks_contain(&settings->listeners[i].proxy_trusted.networks, peer))
            return true;
    return false;
}

bool admin_open(struct admin *admin, struct event_base *base, const struct settings *settings,
                struct error *error)
{
    admin->http = (struct http_server){ .pages = pages,
                                        .not_found = "use /metrics, /healthz or /readyz",
                                        .trusts_proxy = trusts_proxy,
                                        .context = admin };
    admin_server_open(&admin->http.server, &http_protocol, base);
    admin->control = (struct control){ .handle = handle_request, .context = admin };
    struct error cause = { 0 };
    return !settings->control_socket ||
           control_open(&admin->control, base, settings->control_socket, &cause) ||
           fail_at(error, PLACE_OF(&settings->top, "control_socket"), &cause);
}

void admin_close(struct admin *admin)
{
    control_close(&admin->control);
    admin_server_close(&admin->http.server);
    listener_set_free(admin->http_set);
}

void admin_serve_http_on(struct admin *admin, struct listener_set *set)
{
    _Static_assert((int)HOSTS_MAX <= (int)ADMIN_SOCKETS_MAX, "one socket for each host");
    binder_commit(set, admin->http_set);
    int fds[HOSTS_MAX];
    for (size_t i = 0; i < set->entry_count; i++) {
        fds[i] = set->entries[i].socket->fd;
        log_info("serving metrics", field_address("address", &set->entries[i].socket->address));
    }
    admin_server_listen(&admin->http.server, fds, set->entry_count);
    listener_set_free(admin->http_set);
    admin->http_set = set;
}
