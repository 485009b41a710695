/* From the ticks of echoprobe watch to its outages. At each tick, every open connection and one new
 * connection get a message. An outage runs from the first tick that lacks an echo in time, until
 * the echoes of a whole tick are back. */
#pragma once

#include "echoprobe/engine/run.h"
#include "lib/base/list.h"

/* The result lists no more of each kind of event, so that memory stays flat for days. */
enum { EVENTS_LISTED_MAX = 1000 };

enum connection_age { ON_OPEN, ON_NEW, AGE_COUNT };

/* How an outage showed. */
struct symptom {
    enum problem_kind kind;
    char text[200];
    char greeting[GREETING_KEPT]; /* of the connection that failed */
};

struct tick {
    nanos at;      /* by the awake clock */
    nanos real_at; /* since the start of the run */
    long sent[AGE_COUNT];
    long awaited[AGE_COUNT];
    nanos last_echo_at;
    bool follows_loss; /* An open connection had ended since the last tick, with no echo awaited. */
    struct symptom symptom;
    char greeting[GREETING_KEPT]; /* of a new connection, preferably one that replaces a lost one */
    struct list_link link;
};

static inline bool tick_has_all_echoes(const struct tick *tick)
{
    return tick->awaited[ON_OPEN] + tick->awaited[ON_NEW] == 0;
}

/* Starts zeroed but for `run`. It fills the run's evidence. */
struct outages {
    struct run *run;
    char last_greeting[GREETING_KEPT];

    /* The outage that is under way. */
    bool is_under_way;
    struct tick first_tick;
    nanos last_failed_at; /* Nothing is known of the time after the last tick. */
    bool has_hit[AGE_COUNT];
};

/* For the oldest tick that is not taken, as soon as it is known to have failed. */
void outages_begin(struct outages *, const struct tick *);

/* For each tick in turn, once it has all its echoes or its time is up. */
void outages_take_tick(struct outages *, const struct tick *);

/* Reports an outage that has not ended, and adds the figures. */
void outages_finish(struct outages *);
