#include "probe/driver.h"

#include "loop/polling.h"

#include <stdlib.h>
#include <sys/param.h>

/* More than this at once would overflow a server's backlog, and measure its SYN retries. */
enum { OPENING_MAX = 100, STREAM_WINDOW = 4, SENDS_PER_TURN = 1024 };
enum { SPREAD_FAILURES_MAX = 100, SPREAD_TIMEOUTS_MAX = 3 };

#define TICK (20 * MILLISECOND)
/* A client that sleeps makes the server pay for waking it, and measures that too. */
#define LOAD_POLLING (200 * MICROSECOND)
/* After the last answer, for bytes that should not come. */
#define AFTERMATH (20 * MILLISECOND)

struct slot {
    struct session session;
    nanos due; /* in connect mode, of the connection and its one message */
    struct slot *next_free;
};

struct driver {
    struct share *share;
    const struct probe_options *options;
    struct session_home home;
    struct slot *slots;
    struct slot *free_slots;
    long opening;
    long alive;
    long next_slot;
    struct event *pacer;

    enum { OPENING, SENDING, COLLECTING, LINGERING, DONE } phase;
    nanos started_at;
    nanos ends_at;
    uint64_t issued;
    uint64_t awaited;
};

static bool reconnects(const struct driver *driver)
{
    return driver->options->mode == MODE_CONNECT;
}

static void wake_at(struct driver *driver, nanos when)
{
    const struct timeval span = clock_timeval(MIN(when - clock_now(), TICK));
    evtimer_add(driver->pacer, &span);
}

/* In the next turn: a session must not be opened from its own handler, nor starve the others. */
static void wake_soon(struct driver *driver)
{
    evtimer_add(driver->pacer, &(struct timeval){ 0 });
}

static bool may_issue(struct driver *driver, nanos due)
{
    long count = driver->share->count;
    if (driver->phase == SENDING &&
        (due >= driver->ends_at || (count >= 0 && driver->issued >= (uint64_t)count))) {
        driver->phase = COLLECTING;
        wake_soon(driver);
    }
    return driver->phase == SENDING;
}

static void send_message(struct driver *driver, struct session *session, nanos due)
{
    driver->share->totals.sent++;
    driver->awaited++;
    session_send(session, due);
}

static void free_slot(struct driver *driver, struct session *session)
{
    struct slot *slot = (struct slot *)session;
    slot->next_free = driver->free_slots;
    driver->free_slots = slot;
    wake_soon(driver);
}

static void open_slot(struct driver *driver, nanos due)
{
    struct slot *slot = driver->free_slots;
    driver->free_slots = slot->next_free;
    slot->due = due;
    driver->opening++;
    driver->alive++;
    session_open(&slot->session, &driver->home);
}

static void on_opened(struct session *session)
{
    struct driver *driver = session->home->context;
    struct share *share = driver->share;
    const struct link *link = &session->link;
    driver->opening--;
    share->totals.opened++;
    if (!driver->options->udp)
        histogram_add(&share->totals.connect_time, link->connected_at - link->began_at);
    if (link->tls)
        histogram_add(&share->totals.handshake_time, link->shook_hands_at - link->connected_at);
    if (share->observer.opened)
        share->observer.opened(share->observer.context, link);
    wake_soon(driver);
    if (reconnects(driver))
        send_message(driver, session, ((struct slot *)session)->due);
}

static void count_news(struct share *share, const struct news *news)
{
    struct totals *totals = &share->totals;
    if (news->outcome == OUTCOME_RETURNED) {
        atomic_store_explicit(&share->progress, ++totals->returned, memory_order_relaxed);
    } else if (news->outcome == OUTCOME_OVERDUE) {
        totals->lost++;
    } else if (news->outcome == OUTCOME_LATE && totals->lost > 0) {
        totals->lost--;
        totals->late++;
    } else {
        totals->repeated++;
        return;
    }
    if (news->outcome != OUTCOME_OVERDUE && news->time >= 0)
        histogram_add(&totals->latency, news->time);
}

static void on_heard(struct session *session, const struct news *news)
{
    struct driver *driver = session->home->context;
    struct share *share = driver->share;
    if (news->outcome == OUTCOME_OVERDUE && share->totals.lost + share->totals.late == 0)
        share->totals.stalled_at = session->received;
    count_news(share, news);
    if (share->observer.heard)
        share->observer.heard(share->observer.context, news);
    if (news->outcome != OUTCOME_RETURNED && news->outcome != OUTCOME_OVERDUE)
        return;

    driver->awaited--;
    if (reconnects(driver)) {
        session_close(session, driver->options->command == COMMAND_LOAD);
        driver->alive--;
        free_slot(driver, session);
    } else if (share->rate == 0 && may_issue(driver, news->now)) {
        driver->issued++;
        send_message(driver, session, news->now);
    } else if (driver->awaited == 0 && driver->phase == COLLECTING) {
        wake_soon(driver);
    }
}

/* Where nothing has ever answered, trying on would only flood it, or take minutes. */
static bool is_hopeless(const struct driver *driver, const struct problem *problem)
{
    const struct totals *totals = &driver->share->totals;
    if (totals->returned > 0 || !problem_is_in_opening(problem))
        return false;
    /* Behind a balancer, the next instance may be well. */
    return driver->options->command != COMMAND_SPREAD ||
           totals->failed_to_open >= SPREAD_FAILURES_MAX ||
           clock_now() - driver->started_at >= SPREAD_TIMEOUTS_MAX * driver->options->timeout;
}

static void on_ended(struct session *session, const struct problem *problem, uint64_t unanswered)
{
    struct driver *driver = session->home->context;
    struct totals *totals = &driver->share->totals;
    driver->opening -= !session->was_open;
    driver->alive--;
    driver->awaited -= unanswered;
    totals->lost += unanswered;
    totals->failed_to_open += problem_is_in_opening(problem);
    /* A server may hang up once it has echoed all that there was. */
    bool is_all_done = unanswered == 0 && session->was_open && !may_issue(driver, clock_now()) &&
                       driver->phase != OPENING && problem->kind != PROBLEM_WRONG_BYTE;
    if (!is_all_done)
        problem_keep(&totals->problem, problem);

    if (problem->kind == PROBLEM_WRONG_BYTE)
        driver->share->target->has_wrong_byte = true;
    if (driver->phase < COLLECTING &&
        (driver->phase == OPENING || is_hopeless(driver, problem) ||
         problem->kind == PROBLEM_WRONG_BYTE || (!reconnects(driver) && driver->alive == 0)))
        driver->phase = COLLECTING;
    free_slot(driver, session);
}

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
    driver->started_at = clock_now();
    if (driver->options->duration)
        driver->ends_at = driver->started_at + driver->options->duration;
    if (reconnects(driver) || share->rate > 0)
        return;
    long window = driver->options->mode == MODE_STREAM ? STREAM_WINDOW : 1;
    for (long i = 0; i < window * share->connections && may_issue(driver, clock_now()); i++) {
        driver->issued++;
        send_message(driver, next_open_session(driver), clock_now());
    }
}

static void open_connections(struct driver *driver)
{
    while (!reconnects(driver) && driver->phase == OPENING && driver->free_slots &&
           driver->opening < OPENING_MAX)
        open_slot(driver, 0);
    if (driver->phase == OPENING && driver->opening == 0)
        start_sending(driver);
}

/* Returns when there is more to do. */
static nanos issue_what_is_due(struct driver *driver)
{
    double rate = driver->share->rate;
    for (int i = 0; i < SENDS_PER_TURN; i++) {
        nanos now = clock_now();
        nanos due =
            rate > 0 ? driver->started_at + (nanos)((double)driver->issued / rate * SECOND) : now;
        /* What a stall kept from being sent in time is still owed, but only for one time-out. */
        if (!may_issue(driver, MAX(due, now - driver->options->timeout)))
            return now;
        if (due > now)
            return due;
        if (reconnects(driver) ? !driver->free_slots : rate == 0)
            return now < driver->ends_at ? driver->ends_at : NEVER;
        driver->issued++;
        if (reconnects(driver))
            open_slot(driver, due);
        else
            send_message(driver, next_open_session(driver),
                         driver->options->command == COMMAND_PING ? now : due);
    }
    return 0;
}

static void stop_the_clock(struct driver *driver)
{
    nanos now = clock_now();
    if (driver->started_at)
        driver->share->totals.elapsed = now - driver->started_at;
    driver->phase = LINGERING;
    driver->ends_at = driver->alive > 0 && !*driver->share->is_interrupted ? now + AFTERMATH : now;
}

static void on_pacer(evutil_socket_t fd, short what, void *context)
{
    struct driver *driver = context;
    nanos next = NEVER;
    if (driver->phase < COLLECTING && driver->share->target->has_wrong_byte)
        driver->phase = COLLECTING;
    if (driver->phase == OPENING)
        open_connections(driver);
    if (driver->phase == SENDING)
        next = issue_what_is_due(driver);
    bool has_all = driver->awaited == 0 && (driver->opening == 0 || !reconnects(driver));
    if (driver->phase < LINGERING &&
        (*driver->share->is_interrupted || (driver->phase == COLLECTING && has_all)))
        stop_the_clock(driver);
    if (driver->phase == LINGERING && clock_now() >= driver->ends_at)
        driver->phase = DONE;
    if (!evtimer_pending(driver->pacer, NULL))
        wake_at(driver, next);
}

static bool prepare(struct driver *driver)
{
    static const struct session_handlers handlers = { on_opened, on_heard, on_ended };
    struct share *share = driver->share;
    driver->options = share->target->options;
    driver->ends_at = NEVER;
    driver->home.target = share->target;
    driver->home.handlers = &handlers;
    driver->home.context = driver;
    driver->home.base = polling_base_new(share->rate > 0);
    driver->pacer = driver->home.base ? evtimer_new(driver->home.base, on_pacer, driver) : NULL;
    driver->slots = calloc((size_t)share->connections, sizeof *driver->slots);
    if (!driver->pacer || !driver->slots)
        return false;
    for (long i = share->connections; i-- > 0;)
        free_slot(driver, &driver->slots[i].session);
    return true;
}

static void run(struct driver *driver)
{
    struct polling polling = {
        .span = driver->options->command == COMMAND_LOAD ? LOAD_POLLING : 0,
    };
    while (driver->phase != DONE &&
           polling_turn(&polling, driver->home.base, driver->home.callbacks))
        continue;
    /* Those that an interruption caught on their way were neither lost nor returned. */
    driver->share->totals.sent -= driver->awaited;
    for (long i = 0; i < driver->share->connections; i++)
        session_close(&driver->slots[i].session, false);
}

void driver_run(struct share *share)
{
    struct driver *driver = calloc(1, sizeof *driver);
    if (driver)
        driver->share = share;
    if (driver && prepare(driver))
        run(driver);
    if (!driver || driver->phase != DONE)
        problem_set(&share->totals.problem, PROBLEM_CONNECT, "echoprobe itself failed: %m");
    if (driver && driver->pacer)
        event_free(driver->pacer);
    if (driver && driver->home.base)
        event_base_free(driver->home.base);
    if (driver)
        free(driver->slots);
    free(driver);
    share->is_done = true;
}
