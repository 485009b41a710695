#include "echoprobe/engine/run.h"

#include "lib/base/descriptors.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define INTERRUPTION_GRACE (100 * MILLISECOND)

/* Enough for each thread to hear of the common start before it is due. */
#define MEETING_NOTICE (5 * MILLISECOND)

void reactor_fail(struct reactor *reactor, const struct problem *problem)
{
    problem_keep(&reactor->evidence->failure, problem);
    reactor->run->has_failed = true;
}

void reactor_fail_itself(struct reactor *reactor)
{
    struct problem problem;
    problem_set_own(&problem);
    reactor_fail(reactor, &problem);
}

void *reactor_allocate(struct reactor *reactor, size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        reactor_fail_itself(reactor);
    return memory;
}

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
    struct reactor *reactor = context;
    reactor->alarm_at = NEVER;
}

static bool start_timeline(const struct run *run, struct evidence *evidence)
{
    const struct timeline *first = run->evidence.timeline;
    double rate = options_message_rate(run->options);
    nanos pace =
        run->options->interval || rate == 0 ? run->options->interval : (nanos)(SECOND / rate);
    return (evidence->timeline = timeline_new(first ? first->began_at : run->began_at, pace));
}

/* NULL, with a failure. Precise timers cost a system call in each turn. */
static struct reactor *reactor_new(struct run *run, struct evidence *evidence,
                                   bool has_precise_timers)
{
    struct reactor *reactor = calloc(1, sizeof *reactor);
    bool has_memory = reactor && (!run->options->plot || start_timeline(run, evidence));
    struct event_base *base = has_memory ? polling_base_new(has_precise_timers) : NULL;
    if (!base) {
        problem_set_own(&evidence->failure);
        run->has_failed = true;
        free(reactor);
        return NULL;
    }
    reactor->run = run;
    reactor->options = run->options;
    reactor->evidence = evidence;
    reactor->base = base;
    reactor->alarm_at = NEVER;
    evtimer_assign(&reactor->alarm, base, on_alarm, reactor);
    return reactor;
}

static void reactor_free(struct reactor *reactor)
{
    if (!reactor)
        return;
    event_del(&reactor->alarm);
    event_base_free(reactor->base);
    free(reactor);
}

/* False: the loop cannot, or must not, go on. */
static bool take_turn(struct reactor *reactor, nanos wake_at)
{
    nanos now = reactor_now(reactor);
    if (reactor->turn.began_at)
        reactor->evidence->busy_time +=
            MIN(reactor->clock.read_at - reactor->turn.began_at, AWAKE_GAP_MAX);
    reactor->turn.began_at = 0;
    if (*reactor->run->is_interrupted && !reactor->interrupted_at)
        reactor->interrupted_at = now;
    if (reactor->interrupted_at && now > reactor->interrupted_at + INTERRUPTION_GRACE)
        return false;
    wake_at = MIN(wake_at, now + AWAKE_TICK);
    bool is_set = true;
    if (wake_at < reactor->alarm_at) {
        const struct timeval span = clock_timeval(wake_at - now);
        reactor->alarm_at = wake_at;
        is_set = evtimer_add(&reactor->alarm, &span) == 0;
    }
    if (is_set && polling_turn(&reactor->polling, reactor->base, reactor->turn.work))
        return true;
    reactor_fail_itself(reactor);
    return false;
}

void reactor_run(struct reactor *reactor, advancer *advance, void *context)
{
    for (nanos next; (next = advance(context)) != DONE && take_turn(reactor, next);)
        continue;
    reactor->evidence->paused = reactor->clock.paused;
}

void reactor_plot(const struct reactor *reactor, enum series series,
                  const struct message_result *result)
{
    struct timeline *timeline = reactor->evidence->timeline;
    nanos sent_at = result->due + reactor->clock.paused;
    if (!timeline || result->outcome == MESSAGE_REPEATED)
        return;
    if (result->outcome == MESSAGE_OVERDUE) {
        timeline_mark(timeline, series == SERIES_MESSAGES ? MARK_TIMEOUT : MARK_LOST_PING, sent_at);
        return;
    }
    if (result->due)
        timeline_add_time(timeline, series, sent_at, result->now - result->due);
    if (series == SERIES_MESSAGES || !reactor->options->ping)
        timeline_add_bytes(timeline, result->now + reactor->clock.paused,
                           (uint64_t)reactor->options->size);
}

/* This is asked first, since libevent exits when a base cannot get its descriptors. */
bool run_has_descriptors(struct run *run, long threads, long connections)
{
    enum { STANDARD_STREAMS = 3, BATCH_DESCRIPTORS = 1 };
    long needed = STANDARD_STREAMS + POLLING_BASE_DESCRIPTORS * (1 + threads) +
                  BATCH_DESCRIPTORS * threads + connections;
    return needed <= descriptors_limit() ||
           problem_set(&run->evidence.failure, PROBLEM_CONNECT,
                       "%ld connections need %ld descriptors, but the limit is %ld; use fewer, or "
                       "raise the limit (ulimit -n)",
                       connections, needed, descriptors_limit());
}

bool run_open(struct run *run)
{
    descriptors_raise_limit();
    if (!run_has_descriptors(run, 0, 1))
        return false;
    /* A monitor goes on, and looks the name up again. */
    if (!target_resolve(run->target) && !run->options->metrics.is_given) {
        run->evidence.failure = run->target->unresolved;
        return false;
    }
    run->began_at = clock_now();
    run->reactor = reactor_new(run, &run->evidence, true);
    return run->reactor;
}

void run_close(struct run *run)
{
    reactor_free(run->reactor);
    evidence_clear(&run->evidence);
}

nanos reactor_meet(struct reactor *reactor, enum meeting meeting)
{
    struct run *run = reactor->run;
    long threads = reactor->options->threads;
    if (!reactor->has_arrived[meeting] && ++run->arrivals[meeting] == threads)
        run->met_at[meeting] = clock_now() + (threads > 1 ? MEETING_NOTICE : 0);
    reactor->has_arrived[meeting] = true;
    return run->met_at[meeting] ? run->met_at[meeting] - reactor->clock.paused : NEVER;
}

struct thread {
    pthread_t id;
    struct crew *crew;
    long index;
    struct evidence evidence;
};

struct crew {
    struct run *run;
    void (*work)(struct reactor *, void *context);
    void (*follow)(void *context);
    void *context;
    atomic_long working;
};

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    struct crew *crew = thread->crew;
    struct reactor *reactor =
        reactor_new(crew->run, &thread->evidence, options_message_rate(crew->run->options) > 0);
    if (reactor) {
        reactor->index = thread->index;
        crew->work(reactor, crew->context);
    }
    reactor_free(reactor);
    crew->working--;
    return NULL;
}

static nanos follow_crew(void *context)
{
    struct crew *crew = context;
    if (crew->working == 0)
        return DONE;
    crew->follow(crew->context);
    return reactor_now(crew->run->reactor) + AWAKE_TICK / 2;
}

void run_threads(struct run *run, void (*work)(struct reactor *, void *), void (*follow)(void *),
                 void *context)
{
    struct crew crew = { run, work, follow, context, 0 };
    long count = run->options->threads;
    struct thread *threads = reactor_allocate(run->reactor, (size_t)count, sizeof *threads);
    long started = 0;
    for (; threads && started < count; started++) {
        threads[started].crew = &crew;
        threads[started].index = started;
        crew.working++;
        if ((errno = pthread_create(&threads[started].id, NULL, run_thread, &threads[started]))) {
            crew.working--;
            reactor_fail_itself(run->reactor);
            break;
        }
    }
    reactor_run(run->reactor, follow_crew, &crew);
    /* The main thread has measured nothing, so its own pauses do not matter. */
    run->evidence.paused = 0;
    for (long i = 0; i < started; i++) {
        pthread_join(threads[i].id, NULL);
        evidence_merge(&run->evidence, &threads[i].evidence);
        evidence_clear(&threads[i].evidence);
    }
    free(threads);
}

/* How many of the first `total` connections are this thread's. */
static long own_among(const struct reactor *reactor, long total)
{
    long threads = reactor->options->threads;
    return total / threads + (reactor->index < total % threads);
}

long reactor_connections(const struct reactor *reactor)
{
    return own_among(reactor, reactor->options->connections);
}

uint64_t reactor_message_number(const struct reactor *reactor, uint64_t own_number)
{
    const struct probe_options *options = reactor->options;
    uint64_t own = (uint64_t)reactor_connections(reactor);
    return own_number / own * (uint64_t)options->connections +
           own_number % own * (uint64_t)options->threads + (uint64_t)reactor->index;
}

uint64_t reactor_messages_among(const struct reactor *reactor, uint64_t total)
{
    uint64_t all = (uint64_t)reactor->options->connections;
    return total / all * (uint64_t)reactor_connections(reactor) +
           (uint64_t)own_among(reactor, (long)(total % all));
}

nanos reactor_opening_time(const struct reactor *reactor, long own_number)
{
    double ramp = reactor->options->ramp;
    double number = (double)reactor_message_number(reactor, (uint64_t)own_number);
    return ramp > 0
               ? reactor->run->began_at - reactor->clock.paused + (nanos)(number / ramp * SECOND)
               : 0;
}
