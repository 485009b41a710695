#include "echod/admin/clients.h"

#include "echod/process/report.h"
#include "echod/threads/worker.h"

#include <stdlib.h>

struct listing {
    struct task task;
    const struct server *server;
    struct caller *caller;
    struct report report;
    struct client_facts *facts;
    size_t count;
    size_t capacity;
};

static bool make_room_for_slice(struct listing *listing)
{
    if (listing->count + LISTING_SLICE <= listing->capacity)
        return true;
    listing->capacity = 2 * listing->capacity + LISTING_SLICE;
    struct client_facts *facts = reallocarray(listing->facts, listing->capacity, sizeof *facts);
    if (!facts)
        return fail_memory(&listing->task.error);
    listing->facts = facts;
    return true;
}

static bool ask_worker(struct listing *listing, struct loop *worker)
{
    struct listing_slice slice = { .is_first = true };
    do {
        if (!make_room_for_slice(listing))
            return false;
        slice.facts = listing->facts + listing->count;
        worker_list(worker, &slice);
        slice.is_first = false;
        listing->count += slice.count;
    } while (slice.count == LISTING_SLICE);
    return true;
}

static int compare_ids(const void *a, const void *b)
{
    const struct client_facts *first = a;
    const struct client_facts *second = b;
    return (first->client.id > second->client.id) - (first->client.id < second->client.id);
}

static void write_row(struct report *report, const struct client_facts *facts)
{
    report_row(report, NULL,
               FIELDS(field_number("id", facts->client.id), field_text("listener", facts->listener),
                      field_address("client", &facts->client.address),
                      field_number("worker", facts->client.worker),
                      field_decimal("seconds", clock_seconds(facts->age), 3),
                      field_number("received", facts->client.received),
                      field_number("sent", facts->client.sent),
                      field_number("buffered", facts->buffered),
                      field_if(facts->is_tcp, field_decimal("rtt_ms", facts->rtt_ms, 3)),
                      field_text("tls_version", facts->tls_version)));
}

static void run(struct task *task)
{
    struct listing *listing = (struct listing *)task;
    for (unsigned i = 0; i < listing->server->worker_count; i++)
        if (!ask_worker(listing, group_loop(listing->server->workers, i)))
            return;
    qsort(listing->facts, listing->count, sizeof *listing->facts, compare_ids);
    report_json(&listing->report, "[");
    for (size_t i = 0; i < listing->count; i++)
        write_row(&listing->report, &listing->facts[i]);
    report_json(&listing->report, "]\n");
}

static void finish(struct task *task)
{
    struct listing *listing = (struct listing *)task;
    control_answer(listing->caller, &task->error);
    free(listing->facts);
    free(listing);
}

void clients_answer(struct daemon *daemon, struct caller *caller, bool as_json)
{
    struct listing *listing = malloc(sizeof *listing);
    if (!listing) {
        struct error error = { 0 };
        fail_memory(&error);
        control_answer(caller, &error);
        return;
    }
    *listing = (struct listing){
        .task = { .run = run, .finish = finish },
        .server = &daemon->server,
        .caller = caller,
        .report = { .text = control_text(caller),
                    .as_json = as_json,
                    .error = &listing->task.error },
    };
    task_queue_add(&daemon->listings, &listing->task);
}
