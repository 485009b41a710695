#include "echod/admin/injection.h"

#include "echod/admin/fault_request.h"
#include "echod/service/services.h"
#include "echod/settings/fault_patch.h"
#include "echod/threads/worker.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

struct injection {
    struct loop_call call;
    struct server *server;
    struct caller *caller; /* NULL in a reload */
    unsigned *waiting;
    struct fault_request request;
    bool has_begun[WORKERS_MAX];

    /* For each listener: its new faults, and after the swap its old ones. */
    size_t listener_count;
    struct injected_faults **faults;
};

static struct injection *injection_new(struct server *server, unsigned *waiting,
                                       struct caller *caller)
{
    struct injection *injection = calloc(1, sizeof *injection);
    if (!injection)
        return NULL;
    injection->server = server;
    injection->caller = caller;
    injection->waiting = waiting;
    ++*waiting;
    return injection;
}

static void injection_free(struct injection *injection)
{
    for (size_t i = 0; i < injection->listener_count; i++)
        injected_faults_free(injection->faults[i]);
    free(injection->faults);
    fault_request_clear(&injection->request);
    --*injection->waiting;
    free(injection);
}

static void report(const struct injection *injection)
{
    static const char *const done[] = {
        [ORDER_INJECT] = "injected", [ORDER_HEAL] = "healed", [ORDER_DROP] = "dropped"
    };
    const struct fault_request *request = &injection->request;
    const struct fault_order *order = &request->order;
    unsigned long count = order->touched;
    char *faults = order->patch ? fault_patch_describe(&order->patch->top, NULL) : NULL;
    log_write(&(struct log_record){
        .level = LEVEL_INFO,
        .message = done[order->verb],
        .fields = FIELDS(field_text("target", request->target), field_text("faults", faults),
                         field_if(order->verb == ORDER_DROP,
                                  field_text("with", close_with_names[order->manner])),
                         field_number("clients", count)) });
    free(faults);
    json_t *object = json_pack("{sssssI}", "command", request->command, "target", request->target,
                               "clients", (json_int_t)count);
    char *json = request->as_json ? json_dumps(object, JSON_COMPACT) : NULL;
    if (json)
        evbuffer_add_printf(injection->caller->answer, "%s\n", json);
    else
        evbuffer_add_printf(injection->caller->answer, "%s: %lu client%s\n", done[order->verb],
                            count, count == 1 ? "" : "s");
    free(json);
    json_decref(object);
}

static void answer(struct injection *injection, const struct error *error)
{
    if (injection->caller) {
        if (error->count == 0)
            report(injection);
        control_answer(injection->caller, error);
    }
    injection_free(injection);
}

static bool is_meant(const struct injection *injection, const struct listener *listener)
{
    const char *name = injection->request.order.listener;
    return !name || text_equal(name, listener->name);
}

/* NULL without memory. */
static struct injected_faults *copy_faults(const struct listener_settings *patched,
                                           const struct listener_settings *original)
{
    const char *close_on = patched->faults.close_on;
    size_t size = close_on ? strlen(close_on) + 1 : 0;
    struct injected_faults *made = malloc(sizeof *made + size);
    if (!made)
        return NULL;
    made->faults = patched->faults;
    made->faults.close_on = close_on ? memcpy(made->close_on, close_on, size) : NULL;
    made->description = fault_patch_describe(patched, original);
    if (made->description)
        return made;
    free(made);
    return NULL;
}

/* Makes the listeners' new faults, and changes nothing yet. */
static bool patch_listeners(struct injection *injection, struct error *error)
{
    const struct listener_set *set = injection->server->listener_set;
    const struct settings *patch = injection->request.order.patch;
    struct listener_settings *patched = calloc(set->listener_count, sizeof *patched);
    if (!patched)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < set->listener_count && error->count == 0; i++) {
        const struct listener *listener = set->listeners[i];
        if (!is_meant(injection, listener))
            continue;
        struct listener_settings *each = &patched[count++];
        *each = *listener->settings;
        each->protocol = (int)listener->protocol;
        each->faults = *listener_faults(listener);
        if (fault_patch_apply(patch, listener->protocol, &each->faults) &&
            service_check_amplification(listener->service, each, error) &&
            !(injection->faults[i] = copy_faults(each, listener->settings)))
            fail_memory(error);
    }
    bool is_good = error->count == 0 && fault_patch_check(patch, patched, count, error);
    free(patched);
    return is_good;
}

static void swap_faults(struct injection *injection)
{
    const struct listener_set *set = injection->server->listener_set;
    bool is_healing = injection->request.order.verb == ORDER_HEAL;
    for (size_t i = 0; i < injection->listener_count; i++)
        if (is_healing ? is_meant(injection, set->listeners[i]) : injection->faults[i] != NULL)
            injection->faults[i] =
                atomic_exchange(&set->listeners[i]->injected, injection->faults[i]);
    /* In a reload, the new listeners size the sockets. */
    for (size_t i = 0; injection->caller && i < set->entry_count; i++)
        if (set->entries[i].socket->protocol == PROTOCOL_TCP && set->entries[i].socket->fd >= 0 &&
            is_meant(injection, set->entries[i].listener))
            listener_entry_size_buffers(&set->entries[i]);
}

static bool run_on_worker(struct loop_call *call, void *worker)
{
    struct injection *injection = (struct injection *)call;
    bool *has_begun = &injection->has_begun[worker_index(worker)];
    bool is_first_call = !*has_begun;
    *has_begun = true;
    return worker_pass_on_order(worker, &injection->request.order, is_first_call);
}

static void post(struct injection *injection, void (*finish)(struct loop_call *))
{
    memset(injection->has_begun, 0, sizeof injection->has_begun);
    injection->call = (struct loop_call){ .run = run_on_worker, .finish = finish };
    group_call(injection->server->workers, &injection->call);
}

static void finish_order(struct loop_call *call)
{
    answer((struct injection *)call, &(struct error){ 0 });
}

static bool refuse_target(const struct injection *injection, struct error *error)
{
    enum { NAMED_MAX = 20 };
    const struct listener_set *set = injection->server->listener_set;
    fail(error,
         "echod: no open client has the id \"%.100s\", and no listener that name; use all, "
         "an id from --clients, or one of:",
         injection->request.target);
    for (size_t i = 0; i < set->listener_count && i < NAMED_MAX; i++)
        fail(error, "  %s", set->listeners[i]->name);
    return set->listener_count > NAMED_MAX && fail(error, "  and others, which --status lists");
}

/* False: it has failed, and has been answered. */
static bool order_listeners(struct injection *injection, const char *name)
{
    struct server *server = injection->server;
    struct fault_order *order = &injection->request.order;
    struct error error = { 0 };
    size_t count = server->listener_set->listener_count;
    order->listener = name;
    injection->faults = calloc(count, sizeof(void *));
    injection->listener_count = injection->faults ? count : 0;
    if (!injection->faults) {
        fail_memory(&error);
    } else if (name && !listener_set_find_by_name(server->listener_set, name)) {
        refuse_target(injection, &error);
    } else if (order->verb != ORDER_INJECT || patch_listeners(injection, &error)) {
        server->has_injections |= order->verb == ORDER_INJECT;
        if (order->verb != ORDER_DROP)
            swap_faults(injection);
        /* Each client after this one has begun with the listener's new faults. */
        order->first_id = 0;
        order->last_id = server->last_client_id;
        post(injection, finish_order);
        return true;
    }
    answer(injection, &error);
    return false;
}

/* One client can only be a TCP connection, whatever its listener serves. */
static bool fits_one_client(const struct fault_order *order, struct error *error)
{
    return !order->patch || fault_patch_check(order->patch, &order->patch->top, 1, error);
}

static void finish_by_id(struct loop_call *call)
{
    struct injection *injection = (struct injection *)call;
    struct fault_order *order = &injection->request.order;
    struct error error = { 0 };
    bool is_session = order->verb == ORDER_FIND && order->touched;
    if (order->verb == ORDER_FIND)
        order->verb = ORDER_INJECT;
    if (!order->found && !injection->server->is_stopping) {
        order_listeners(injection, injection->request.target);
        return;
    }
    if (is_session ||
        (order->verb == ORDER_INJECT && fits_one_client(order, &error) && !order->touched))
        fail(&error,
             "echod: client %s is closing or is a DTLS session, which has only its "
             "listener's faults",
             injection->request.target);
    answer(injection, &error);
}

static void order_client(struct injection *injection, uint64_t id)
{
    struct fault_order *order = &injection->request.order;
    order->first_id = order->last_id = id;
    /* The keys may still fit a listener that has this number for its name. */
    if (!fits_one_client(order, &(struct error){ 0 }))
        order->verb = ORDER_FIND;
    post(injection, finish_by_id);
}

/* 0 if the text is no id. */
static uint64_t read_id(const char *text)
{
    return text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);
}

void injection_request(struct server *server, unsigned *waiting, struct caller *caller,
                       const char *line)
{
    if (server->is_stopping || *waiting >= CONTROL_WAITING_MAX) {
        control_refuse(caller, server->is_stopping ? "echod is stopping, and takes no faults"
                                                   : CONTROL_WORKER_IS_LATE);
        return;
    }
    struct injection *injection = injection_new(server, waiting, caller);
    struct error error = { 0 };
    if (!injection) {
        fail_memory(&error);
        control_answer(caller, &error);
        return;
    }
    if (!fault_request_read(&injection->request, line, &error)) {
        answer(injection, &error);
        return;
    }
    const char *target = injection->request.target;
    server->has_injections |= injection->request.order.verb == ORDER_INJECT;
    if (read_id(target))
        order_client(injection, read_id(target));
    else
        order_listeners(injection, text_equal(target, "all") ? NULL : target);
}

bool injection_heal_all(struct server *server, unsigned *waiting, struct error *error)
{
    if (!server->has_injections)
        return true;
    struct injection *injection = injection_new(server, waiting, NULL);
    if (!injection)
        return fail_memory(error);
    injection->request.order.verb = ORDER_HEAL;
    server->has_injections = !order_listeners(injection, NULL);
    return !server->has_injections || fail_memory(error);
}
