#include "echoprobe/engine/traffic.h"

#include "echoprobe/engine/batch.h"

#include <stdlib.h>
#include <sys/param.h>

enum { STREAM_WINDOW = 4, WINDOW_BYTES_MAX = 32 * MEBIBYTE, WINDOW_MESSAGES_MAX = 4096 };
enum { SENDS_PER_TURN = 1024, HOPELESS_FAILURES = 100, HOPELESS_TIMEOUTS = 3, LOSSY_PROOFS = 3 };

/* How long load polls before it sleeps. Waking a client costs the server time, which would be
 * measured too. */
#define LOAD_POLLING (200 * MICROSECOND)

/* How long to listen after the last echo, for bytes that should not come. */
#define LINGER_TIME (20 * MILLISECOND)

/* State for one of the --connections. In connect mode, each new connection reuses a free slot. */
struct slot {
    struct session session;
    nanos due;   /* in connect mode, of the connection and its one message */
    long window; /* messages in flight */
    bool has_echoed;
    bool is_silent;       /* The latest news of it was a time-out. */
    uint64_t first_proof; /* Messages from this number on only show that it is served. */
    struct slot *next_free;
};

enum phase {
    OPENING,
    SENDING,
    COLLECTING, /* the echoes that are still to come */
    PROVING, /* The kernel completes connections that nobody serves, so only an echo proves one. */
    LINGERING,
};

struct driver {
    struct traffic traffic;
    struct reactor *reactor;
    struct evidence *evidence;
    const struct probe_options *options;
    double rate;    /* of all threads; 0: each message follows the echo of the last */
    uint64_t quota; /* this thread's part of --count */

    struct batch *batch; /* NULL: each read and write is made at once */
    struct slot *slots;
    struct slot *free_slots;
    long slot_count;
    long opening;
    long alive;
    long next_slot;

    enum phase phase;
    nanos started_at;
    nanos ends_at;
    uint64_t issued;
    uint64_t awaited;
};

static bool reconnects(const struct driver *driver)
{
    return driver->options->mode == MODE_CONNECT;
}

static void stop_sending(struct driver *driver, nanos now)
{
    if (driver->phase == SENDING)
        driver->evidence->messages.sending_time = now - driver->started_at;
    driver->phase = MAX(driver->phase, COLLECTING);
}

/* Whether a message with this due time belongs to the run. The run lasts for its whole duration,
 * even if no further message falls due in it. */
static bool may_issue(struct driver *driver, nanos due, nanos now)
{
    bool has_issued_all = driver->issued >= driver->quota;
    if (driver->phase != SENDING || (!has_issued_all && due < driver->ends_at))
        return driver->phase == SENDING;
    if (has_issued_all || now >= driver->ends_at)
        stop_sending(driver, now);
    return false;
}

static void send_message(struct driver *driver, struct session *session, nanos due, nanos sent_at)
{
    driver->evidence->messages.sent++;
    driver->awaited++;
    if (driver->batch)
        batch_send(driver->batch, session, due, sent_at);
    else
        session_send(session, due, sent_at);
}

static void send_next(struct driver *driver, struct session *session, nanos now)
{
    if (session->state != SESSION_OPEN || !may_issue(driver, now, now))
        return;
    driver->issued++;
    send_message(driver, session, now, now);
}

static void close_slot(struct driver *driver, struct slot *slot, bool with_reset)
{
    struct connection_counts *counts = &driver->evidence->connections;
    bool has_failed_proof = slot->first_proof != UINT64_MAX;
    if (slot->session.state == SESSION_OPEN && slot->is_silent &&
        (!slot->has_echoed || has_failed_proof)) {
        *(slot->has_echoed ? &counts->went_silent : &counts->never_served) += 1;
        counts->failed++;
    }
    session_close(&slot->session, with_reset);
}

static void free_slot(struct driver *driver, struct slot *slot)
{
    slot->next_free = driver->free_slots;
    driver->free_slots = slot;
}

static void prepare_stream(struct link *link, size_t window)
{
    const struct probe_options *options = link_options(link);
    if (options->transport == TRANSPORT_UDP)
        wire_use_trains(&link->wire, window, (size_t)options->size);
    else if (!uses_datagrams(options))
        wire_widen_window(&link->wire, window * (size_t)options->size);
}

static void on_open(struct session *session)
{
    struct driver *driver = session->reactor->context;
    const struct traffic *traffic = &driver->traffic;
    driver->opening--;
    if (traffic->progress)
        atomic_store_explicit(&traffic->progress->connections, driver->evidence->opened,
                              memory_order_relaxed);
    if (traffic->observer.on_open)
        traffic->observer.on_open(traffic->observer.context, &session->link);
    const struct slot *slot = (struct slot *)session;
    nanos due = slot->due;
    if (reconnects(driver))
        send_message(driver, session, due, due);
    else if (driver->options->mode == MODE_STREAM && driver->rate == 0)
        prepare_stream(&session->link, (size_t)slot->window);
}

/* How many messages a connection keeps in flight at first. */
static long initial_window(const struct probe_options *options)
{
    if (options->mode != MODE_STREAM)
        return 1;
    return options->window ? options->window / options->size : STREAM_WINDOW;
}

bool traffic_path_has_room(const struct histogram *latencies, nanos latency)
{
    return latencies->min > MILLISECOND && latency < latencies->min + latencies->min / 4;
}

/* As in TCP's slow start, each echo that met no queue adds a message to the window.
 * Over UDP the window stays fixed, since more datagrams would only be lost. */
static void grow_window(struct driver *driver, struct slot *slot,
                        const struct message_result *result)
{
    const struct probe_options *options = driver->options;
    if (options->mode != MODE_STREAM ||
        !traffic_path_has_room(&driver->evidence->messages.latency, result->now - result->due))
        return;
    if (options->window || uses_datagrams(options) || slot->window >= WINDOW_MESSAGES_MAX ||
        slot->window >= WINDOW_BYTES_MAX / options->size) {
        driver->evidence->has_full_window = true;
        return;
    }
    slot->window++;
    send_next(driver, &slot->session, result->now);
}

static void note_progress(struct progress *progress, const struct message_result *result,
                          uint64_t bytes)
{
    atomic_store_explicit(&progress->bytes, bytes, memory_order_relaxed);
    if (result->outcome == MESSAGE_OVERDUE) {
        progress->timeouts++;
    } else if (progress->recent && result->due && result->outcome != MESSAGE_REPEATED) {
        pthread_mutex_lock(&progress->lock);
        histogram_add(progress->recent, result->now - result->due);
        pthread_mutex_unlock(&progress->lock);
    }
}

static void count_result(struct driver *driver, const struct session *session,
                         const struct message_result *result)
{
    const struct traffic *traffic = &driver->traffic;
    const struct message_counts *counts = &driver->evidence->messages;
    evidence_count_message(
        driver->evidence, result, driver->started_at,
        (struct first_timeout){ session->received,
                                result->now - MAX(session->last_heard_at, result->due) });
    reactor_plot(driver->reactor, SERIES_MESSAGES, result);
    if (traffic->progress)
        note_progress(traffic->progress, result,
                      (counts->returned + counts->late) * (uint64_t)driver->options->size);
    if (traffic->observer.on_result)
        traffic->observer.on_result(traffic->observer.context, &session->link, result);
}

static void on_result(struct session *session, const struct message_result *result)
{
    struct driver *driver = session->reactor->context;
    struct slot *slot = (struct slot *)session;
    bool is_overdue = result->outcome == MESSAGE_OVERDUE;
    bool is_proof = result->number >= slot->first_proof;
    driver->evidence->connections.served += !is_overdue && !slot->has_echoed;
    slot->has_echoed |= !is_overdue;
    slot->is_silent = is_overdue && (!is_proof || session->last_heard_at < result->due);
    if (!is_proof)
        count_result(driver, session, result);
    if (!is_overdue && result->outcome != MESSAGE_RETURNED)
        return;
    driver->awaited--;
    if (reconnects(driver)) {
        /* Each orderly close would hold a local port for a minute. */
        close_slot(driver, slot, true);
        driver->alive--;
        free_slot(driver, slot);
    } else if (driver->rate == 0 && driver->phase == SENDING) {
        send_next(driver, session, result->now);
        grow_window(driver, slot, result);
    }
}

/* If the server has never answered, more attempts would only flood it, or take minutes. */
static bool is_hopeless(const struct driver *driver, const struct problem *problem, nanos now)
{
    if (driver->evidence->has_echo || !problem_is_in_opening(problem))
        return false;
    return !driver->traffic.continues_after_failure ||
           driver->evidence->connections.failed >= HOPELESS_FAILURES ||
           now - driver->started_at >= HOPELESS_TIMEOUTS * driver->options->timeout;
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct driver *driver = session->reactor->context;
    struct evidence *evidence = driver->evidence;
    struct slot *slot = (struct slot *)session;
    nanos now = reactor_now(session->reactor);
    uint64_t unanswered = session->pending.awaited;
    driver->opening -= session->state == SESSION_OPENING;
    driver->alive--;
    driver->awaited -= unanswered;
    evidence->messages.lost += slot->first_proof == UINT64_MAX ? unanswered : 0;
    free_slot(driver, slot);

    /* A server may hang up once it has echoed all that there was. */
    may_issue(driver, now, now);
    if (unanswered == 0 && slot->has_echoed && driver->phase >= COLLECTING &&
        problem->kind != PROBLEM_WRONG_BYTE)
        return;
    evidence->connections.failed++;
    evidence->connections.ended_early += slot->has_echoed;
    problem_keep(&evidence->failure, problem);
    if (driver->traffic.observer.on_failure)
        driver->traffic.observer.on_failure(driver->traffic.observer.context, &session->link);
    bool is_fatal = driver->phase == OPENING || problem->kind == PROBLEM_WRONG_BYTE ||
                    is_hopeless(driver, problem, now) || problem->is_own;
    if (is_fatal)
        reactor_fail(driver->reactor, problem);
    if (is_fatal || (!reconnects(driver) && driver->alive == 0))
        stop_sending(driver, now);
}

static void on_readable(struct session *session)
{
    const struct driver *driver = session->reactor->context;
    batch_read(driver->batch, session);
}

static void open_slot(struct driver *driver, nanos due)
{
    static const struct session_handlers single = { on_open, on_result, on_failure, NULL };
    static const struct session_handlers batched = { on_open, on_result, on_failure, on_readable };
    struct slot *slot = driver->free_slots;
    driver->free_slots = slot->next_free;
    *slot = (struct slot){ .due = due,
                           .window = initial_window(driver->options),
                           .first_proof = UINT64_MAX };
    driver->opening++;
    driver->alive++;
    session_open(&slot->session, driver->reactor, driver->batch ? &batched : &single,
                 (struct link_request){ 0 });
}

/* The loop ends, since at least one session is open while the phase is SENDING. */
static struct session *next_open_session(struct driver *driver)
{
    struct session *session;
    do
        session = &driver->slots[driver->next_slot++ % driver->slot_count].session;
    while (session->state != SESSION_OPEN);
    return session;
}

static void start_sending(struct driver *driver, nanos start)
{
    driver->phase = SENDING;
    driver->started_at = start;
    driver->evidence->busy_time = 0;
    if (driver->options->duration)
        driver->ends_at = start + driver->options->duration;
    if (reconnects(driver) || driver->rate > 0)
        return;
    long messages = initial_window(driver->options) * driver->slot_count;
    for (long i = 0; i < messages && driver->phase == SENDING; i++)
        send_next(driver, next_open_session(driver), reactor_now(driver->reactor));
}

/* Opens the connections that are due. Returns when to call it again. */
static nanos open_connections(struct driver *driver)
{
    struct reactor *reactor = driver->reactor;
    while (!reconnects(driver) && driver->phase == OPENING && driver->free_slots) {
        nanos due = reactor_opening_time(reactor, driver->alive);
        if (driver->opening == OPENING_MAX || due > reactor_now(reactor))
            return driver->opening == OPENING_MAX ? NEVER : due;
        open_slot(driver, 0);
    }
    if (driver->phase != OPENING || driver->opening > 0)
        return NEVER;
    nanos start = reactor_meet(reactor, MEETING_START);
    nanos now = reactor_now(reactor);
    if (now >= start)
        start_sending(driver, start);
    return MIN(start, now + MEETING_POLL);
}

/* Sends the messages that are due. Returns when to call it again. */
static nanos issue_due_messages(struct driver *driver)
{
    struct reactor *reactor = driver->reactor;
    for (int i = 0; i < SENDS_PER_TURN; i++) {
        nanos now = reactor_now(reactor);
        nanos due = now;
        if (driver->rate > 0)
            due = driver->started_at +
                  (nanos)((double)reactor_message_number(reactor, driver->issued) / driver->rate *
                          SECOND);
        /* What could not be sent in time is still sent after the end, but for one time-out only. */
        if (!may_issue(driver, MAX(due, now - driver->options->timeout), now))
            return driver->ends_at;
        if (due > now)
            return due;
        if (reconnects(driver) ? !driver->free_slots : driver->rate == 0)
            return now < driver->ends_at ? driver->ends_at : NEVER;
        turn_note_work(&reactor->turn);
        driver->issued++;
        if (reconnects(driver)) {
            open_slot(driver, due);
        } else {
            driver->evidence->furthest_behind = MAX(driver->evidence->furthest_behind, now - due);
            send_message(driver, next_open_session(driver), driver->traffic.is_load ? due : now,
                         now);
        }
    }
    return 0;
}

/* A connection needs a proof if it has had no message. So does one that --max-loss might excuse
 * though it is dead: it has never echoed, or has left its last messages unanswered. */
static void send_proofs(struct driver *driver)
{
    bool excuses_loss = driver->options->max_loss > 0;
    int count = excuses_loss && uses_datagrams(driver->options) ? LOSSY_PROOFS : 1;
    for (struct slot *slot = driver->slots; slot < driver->slots + driver->slot_count; slot++) {
        struct session *session = &slot->session;
        uint64_t unanswered = session->pending.count - session->after_highest_returned;
        bool is_suspect = excuses_loss && unanswered > (slot->has_echoed && driver->rate > 0);
        if (session->state != SESSION_OPEN || (session->pending.count > 0 && !is_suspect))
            continue;
        nanos now = reactor_now(driver->reactor);
        slot->first_proof = session->pending.count;
        for (int i = 0; i < count && session->state == SESSION_OPEN; i++) {
            driver->awaited++;
            session_send(session, now, now);
        }
    }
}

static nanos wind_up(struct driver *driver)
{
    struct reactor *reactor = driver->reactor;
    bool must_stop = run_must_stop(reactor->run);
    if (driver->awaited > 0 || (driver->opening > 0 && reconnects(driver)))
        return NEVER;
    if (driver->phase == COLLECTING) {
        driver->phase = PROVING;
        if (!must_stop)
            send_proofs(driver);
        return 0;
    }
    nanos now = reactor_now(reactor);
    if (driver->phase == PROVING) {
        driver->phase = LINGERING;
        driver->ends_at = driver->alive > 0 ? now + LINGER_TIME : now;
    }
    bool have_all_ended = reactor_meet(reactor, MEETING_END) != NEVER || must_stop;
    if (now < driver->ends_at)
        return driver->ends_at;
    return have_all_ended ? DONE : now + MEETING_POLL;
}

static nanos advance(void *context)
{
    struct driver *driver = context;
    nanos next = NEVER;
    if (driver->batch)
        batch_run(driver->batch);
    if (run_must_stop(driver->reactor->run))
        stop_sending(driver, reactor_now(driver->reactor));
    if (driver->phase == OPENING)
        next = open_connections(driver);
    if (driver->phase == SENDING)
        next = issue_due_messages(driver);
    if (driver->batch)
        batch_run(driver->batch);
    return driver->phase < COLLECTING ? next : wind_up(driver);
}

void traffic_run(struct reactor *reactor, struct traffic traffic)
{
    const struct probe_options *options = reactor->options;
    struct driver driver = {
        .traffic = traffic,
        .reactor = reactor,
        .evidence = reactor->evidence,
        .options = options,
        .rate = options_message_rate(options),
        .quota =
            options->count ? reactor_messages_among(reactor, (uint64_t)options->count) : UINT64_MAX,
        .slot_count = reactor_connections(reactor),
        .ends_at = NEVER,
    };
    driver.slots = reactor_allocate(reactor, (size_t)driver.slot_count, sizeof *driver.slots);
    if (!driver.slots)
        return;
    for (long i = driver.slot_count; i-- > 0;)
        free_slot(&driver, &driver.slots[i]);
    reactor->context = &driver;
    reactor->polling.span = traffic.is_load || reconnects(&driver) ? LOAD_POLLING : 0;
    /* In connect mode, the reads and writes are the least of the calls. */
    if (traffic.is_load && !reconnects(&driver))
        driver.batch = batch_new(reactor);
    reactor_run(reactor, advance, &driver);
    batch_free(driver.batch);
    for (long i = 0; i < driver.slot_count; i++)
        close_slot(&driver, &driver.slots[i], false);
    reactor->context = NULL;
    free(driver.slots);
}
