#include "echoprobe/engine/traffic.h"

#include "lib/base/socket.h"

#include <stdlib.h>
#include <sys/param.h>

enum { STREAM_WINDOW = 4, WINDOW_BYTES_MAX = 32 * MEBIBYTE, WINDOW_MESSAGES_MAX = 4096 };
enum { SENDS_PER_TURN = 1024, HOPELESS_FAILURES = 100, HOPELESS_TIMEOUTS = 3 };

/* How long load polls before it sleeps. Waking a client costs the server time, which would be
 * measured too. */
#define LOAD_POLLING (200 * MICROSECOND)
/* How long to listen after the last echo, for bytes that should not come. */
#define LINGER_TIME (20 * MILLISECOND)

/* The place of one connection. In connect mode it is used again and again. */
struct slot {
    struct session session;
    nanos due;   /* in connect mode, of the connection and its one message */
    long window; /* messages in flight */
    bool has_echoed;
    bool has_timed_out;
    bool is_proving; /* Its one message only shows that it is served, and is in no figure. */
    struct slot *next_free;
};

struct driver {
    struct share *share;
    struct totals *totals;
    const struct probe_options *options;
    struct reactor *reactor;
    struct slot *slots;
    struct slot *free_slots;
    long opening;
    long alive;
    long next_slot;

    enum { OPENING, SENDING, COLLECTING, LINGERING, DONE } phase;
    nanos started_at; /* of the phase OPENING, and then of SENDING */
    nanos ends_at;
    uint64_t issued;
    uint64_t awaited;
    uint64_t awaited_proofs;
    bool needs_proofs;
};

static bool reconnects(const struct driver *driver)
{
    return driver->options->mode == MODE_CONNECT;
}

/* Whether a message with this due time belongs to the run. The run lasts for its whole duration,
 * even if no further message falls due in it. */
static bool may_issue(struct driver *driver, nanos due, nanos now)
{
    long count = driver->share->count;
    bool has_issued_all = count >= 0 && driver->issued >= (uint64_t)count;
    if (driver->phase != SENDING || (!has_issued_all && due < driver->ends_at))
        return driver->phase == SENDING;
    if (has_issued_all || now >= driver->ends_at) {
        driver->phase = COLLECTING;
        driver->needs_proofs = !reconnects(driver);
        driver->totals->sending_time = now - driver->started_at;
    }
    return false;
}

static void send_message(struct driver *driver, struct session *session, nanos due, nanos sent_at)
{
    driver->totals->sent++;
    driver->awaited++;
    session_send(session, due, sent_at);
}

static void send_next(struct driver *driver, struct session *session, nanos now)
{
    if (session->state != SESSION_OPEN || !may_issue(driver, now, now))
        return;
    driver->issued++;
    send_message(driver, session, now, now);
}

static void count_own_drops(struct driver *driver, const struct session *session)
{
    if (driver->options->udp && session->state == SESSION_OPEN)
        driver->totals->dropped_by_probe += socket_receive_buffer(session->link.fd).drops;
}

static void close_slot(struct driver *driver, struct slot *slot, bool with_reset)
{
    if (slot->session.state == SESSION_OPEN && slot->has_timed_out && !slot->has_echoed) {
        driver->totals->never_served++;
        driver->totals->failed++;
    }
    count_own_drops(driver, &slot->session);
    session_close(&slot->session, with_reset);
}

static void free_slot(struct driver *driver, struct slot *slot)
{
    slot->next_free = driver->free_slots;
    driver->free_slots = slot;
}

static void on_open(struct session *session)
{
    struct driver *driver = session->reactor->context;
    struct share *share = driver->share;
    driver->opening--;
    totals_count_opening(driver->totals, &session->link);
    atomic_store_explicit(&share->connections_so_far, driver->totals->connected,
                          memory_order_relaxed);
    if (share->observer.on_open)
        share->observer.on_open(share->observer.context, &session->link);
    nanos due = ((struct slot *)session)->due;
    if (reconnects(driver))
        send_message(driver, session, due, due);
}

/* How many messages a connection keeps in flight at first. */
static long initial_window(const struct probe_options *options)
{
    if (options->mode != MODE_STREAM)
        return 1;
    return options->window ? options->window / options->size : STREAM_WINDOW;
}

bool driver_path_has_room(const struct histogram *latencies, nanos latency)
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
        !driver_path_has_room(&driver->totals->latency, result->now - result->due))
        return;
    if (options->window || options->udp || slot->window >= WINDOW_MESSAGES_MAX ||
        slot->window >= WINDOW_BYTES_MAX / options->size) {
        driver->totals->has_full_window = true;
        return;
    }
    slot->window++;
    send_next(driver, &slot->session, result->now);
}

static void count_result(struct driver *driver, const struct session *session,
                         const struct message_result *result)
{
    struct share *share = driver->share;
    struct totals *totals = driver->totals;
    totals_count_result(totals, session, result, driver->started_at);
    atomic_store_explicit(&share->bytes_so_far,
                          (totals->returned + totals->late) * (uint64_t)driver->options->size,
                          memory_order_relaxed);
    if (result->outcome == OUTCOME_OVERDUE)
        share->timeouts_so_far++;
    if (share->observer.on_result)
        share->observer.on_result(share->observer.context, &session->link, result);
}

static void on_result(struct session *session, const struct message_result *result)
{
    struct driver *driver = session->reactor->context;
    struct slot *slot = (struct slot *)session;
    bool is_overdue = result->outcome == OUTCOME_OVERDUE;
    bool was_awaited = is_overdue || result->outcome == OUTCOME_RETURNED;
    driver->totals->served += !is_overdue && !slot->has_echoed;
    slot->has_echoed |= !is_overdue;
    slot->has_timed_out |= is_overdue;
    if (slot->is_proving) {
        driver->awaited_proofs -= was_awaited;
        return;
    }
    count_result(driver, session, result);
    if (!was_awaited)
        return;

    driver->awaited--;
    if (reconnects(driver)) {
        close_slot(driver, slot, driver->share->is_load);
        driver->alive--;
        free_slot(driver, slot);
    } else if (driver->share->rate == 0) {
        send_next(driver, session, result->now);
        grow_window(driver, slot, result);
    }
}

/* If the server has never answered, more attempts would only flood it, or take minutes. */
static bool is_hopeless(const struct driver *driver, const struct problem *problem, nanos now)
{
    if (driver->totals->returned > 0 || !problem_is_in_opening(problem))
        return false;
    return !driver->share->continues_after_failure || driver->totals->failed >= HOPELESS_FAILURES ||
           now - driver->started_at >= HOPELESS_TIMEOUTS * driver->options->timeout;
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct driver *driver = session->reactor->context;
    struct share *share = driver->share;
    struct slot *slot = (struct slot *)session;
    nanos now = reactor_now(session->reactor);
    uint64_t unanswered = session->flights.awaited;
    driver->opening -= session->state == SESSION_OPENING;
    driver->alive--;
    *(slot->is_proving ? &driver->awaited_proofs : &driver->awaited) -= unanswered;
    driver->totals->lost += slot->is_proving ? 0 : unanswered;
    count_own_drops(driver, session);
    free_slot(driver, slot);

    /* A server may hang up once it has echoed all that there was. */
    may_issue(driver, now, now);
    if (unanswered == 0 && slot->has_echoed && driver->phase >= COLLECTING &&
        problem->kind != PROBLEM_WRONG_BYTE)
        return;
    driver->totals->failed++;
    driver->totals->ended_early += slot->has_echoed;
    problem_keep(&driver->totals->problem, problem);
    if (share->observer.on_failure)
        share->observer.on_failure(share->observer.context, &session->link);
    if (problem->kind == PROBLEM_WRONG_BYTE)
        share->target->has_wrong_byte = true;
    if (driver->phase < COLLECTING &&
        (driver->phase == OPENING || is_hopeless(driver, problem, now) ||
         problem->kind == PROBLEM_WRONG_BYTE || (!reconnects(driver) && driver->alive == 0)))
        driver->phase = COLLECTING;
}

static void open_slot(struct driver *driver, nanos due)
{
    static const struct session_handlers handlers = { on_open, on_result, on_failure };
    struct slot *slot = driver->free_slots;
    driver->free_slots = slot->next_free;
    *slot = (struct slot){ .due = due, .window = initial_window(driver->options) };
    driver->opening++;
    driver->alive++;
    session_open(&slot->session, driver->reactor, &handlers, driver->share->target->port);
}

/* The loop ends, since at least one session is open while the phase is SENDING. */
static struct session *next_open_session(struct driver *driver)
{
    struct session *session;
    do
        session = &driver->slots[driver->next_slot++ % driver->share->connections].session;
    while (session->state != SESSION_OPEN);
    return session;
}

static void start_sending(struct driver *driver)
{
    const struct share *share = driver->share;
    driver->phase = SENDING;
    driver->started_at = reactor_now(driver->reactor);
    driver->reactor->busy = 0;
    if (driver->options->duration)
        driver->ends_at = driver->started_at + driver->options->duration;
    if (reconnects(driver) || share->rate > 0)
        return;
    long messages = initial_window(driver->options) * share->connections;
    for (long i = 0; i < messages && driver->phase == SENDING; i++)
        send_next(driver, next_open_session(driver), reactor_now(driver->reactor));
}

/* Opens the connections that are due. Returns when to call it again. */
static nanos open_connections(struct driver *driver)
{
    while (!reconnects(driver) && driver->phase == OPENING && driver->free_slots) {
        nanos due = share_opening_time(driver->share, driver->started_at, driver->alive);
        if (driver->opening == OPENING_MAX || due > reactor_now(driver->reactor))
            return driver->opening == OPENING_MAX ? NEVER : due;
        open_slot(driver, 0);
    }
    if (driver->phase == OPENING && driver->opening == 0)
        start_sending(driver);
    return NEVER;
}

/* Sends the messages that are due. Returns when to call it again. */
static nanos issue_due_messages(struct driver *driver)
{
    double rate = driver->share->rate;
    for (int i = 0; i < SENDS_PER_TURN; i++) {
        nanos now = reactor_now(driver->reactor);
        nanos due =
            rate > 0 ? driver->started_at + (nanos)((double)driver->issued / rate * SECOND) : now;
        /* What could not be sent in time is still sent after the end, but for one time-out only. */
        if (!may_issue(driver, MAX(due, now - driver->options->timeout), now))
            return driver->ends_at;
        if (due > now)
            return due;
        if (reconnects(driver) ? !driver->free_slots : rate == 0)
            return now < driver->ends_at ? driver->ends_at : NEVER;
        turn_note_work(&driver->reactor->turn);
        driver->issued++;
        if (reconnects(driver)) {
            open_slot(driver, due);
        } else {
            driver->totals->furthest_behind = MAX(driver->totals->furthest_behind, now - due);
            send_message(driver, next_open_session(driver), driver->share->is_load ? due : now,
                         now);
        }
    }
    return 0;
}

/* The kernel completes a connection that the server never accepts, so only an echo proves one. */
static void prove_unused_connections(struct driver *driver)
{
    driver->needs_proofs = false;
    for (long i = 0; i < driver->share->connections; i++) {
        struct slot *slot = &driver->slots[i];
        if (slot->session.state != SESSION_OPEN || slot->session.flights.count > 0)
            continue;
        nanos now = reactor_now(driver->reactor);
        slot->is_proving = true;
        driver->awaited_proofs++;
        session_send(&slot->session, now, now);
    }
}

/* Moves through the phases. Returns when to look again. */
static nanos advance(struct driver *driver)
{
    bool is_interrupted = *driver->share->is_interrupted;
    nanos next = NEVER;
    if (driver->phase < COLLECTING && driver->share->target->has_wrong_byte)
        driver->phase = COLLECTING;
    if (driver->phase == OPENING)
        next = open_connections(driver);
    if (driver->phase == SENDING)
        next = issue_due_messages(driver);
    if (driver->needs_proofs)
        prove_unused_connections(driver);
    if (driver->phase < COLLECTING && !is_interrupted)
        return next;

    nanos now = reactor_now(driver->reactor);
    bool has_all = driver->awaited + driver->awaited_proofs == 0 &&
                   (driver->opening == 0 || !reconnects(driver));
    if (driver->phase < LINGERING && (is_interrupted || has_all)) {
        driver->phase = LINGERING;
        driver->ends_at = driver->alive > 0 && !is_interrupted ? now + LINGER_TIME : now;
    }
    if (driver->phase == LINGERING && now >= driver->ends_at)
        driver->phase = DONE;
    return driver->phase == LINGERING ? driver->ends_at : NEVER;
}

static void run(struct driver *driver)
{
    struct totals *totals = driver->totals;
    for (long i = driver->share->connections; i-- > 0;)
        free_slot(driver, &driver->slots[i]);
    driver->reactor->polling.span = driver->share->is_load ? LOAD_POLLING : 0;
    driver->started_at = reactor_now(driver->reactor);
    for (nanos next = advance(driver);
         driver->phase != DONE && reactor_turn(driver->reactor, next, &totals->problem);)
        next = advance(driver);

    /* Messages that were in flight at an interruption count as neither lost nor returned. */
    totals->sent -= driver->awaited;
    totals->busy_time = driver->reactor->busy;
    totals->paused = driver->reactor->clock.paused;
    for (long i = 0; i < driver->share->connections; i++)
        close_slot(driver, &driver->slots[i], false);
    totals->dropped_by_probe = MIN(totals->dropped_by_probe, totals->lost);
}

void driver_run(struct share *share)
{
    struct driver driver = { .share = share,
                             .totals = &share->totals,
                             .options = share->target->options,
                             .slots = calloc((size_t)share->connections, sizeof(struct slot)),
                             .ends_at = NEVER };
    if (driver.slots)
        driver.reactor =
            reactor_new(share->target, &driver, share->rate > 0, &share->totals.problem);
    else
        problem_set_own(&share->totals.problem);
    if (driver.reactor)
        run(&driver);
    reactor_free(driver.reactor);
    free(driver.slots);
}
