/* From the beats of echoprobe watch to its outages. At each beat, every open connection and one new
 * connection get a message. An outage runs from the first beat that lacks an echo in time, until
 * the echoes of a whole beat are back. */
#pragma once

#include "echoprobe/net/link.h"
#include "echoprobe/report/report.h"
#include "lib/base/list.h"

enum lane { LANE_OPEN, LANE_NEW, LANE_COUNT };

/* How an outage showed. */
struct symptom {
    enum problem_kind kind;
    char text[200];
    char greeting[GREETING_KEPT]; /* of the connection that failed */
};

struct beat {
    nanos at;      /* by the awake clock */
    nanos real_at; /* since the start of the run */
    long awaited[LANE_COUNT];
    nanos last_echo_at;
    bool follows_loss; /* An open connection had ended since the last beat, with no echo awaited. */
    struct symptom symptom;
    char greeting[GREETING_KEPT]; /* of a new connection, preferably one that replaces a lost one */
    struct list_link link;
};

static inline bool beat_has_all_echoes(const struct beat *beat)
{
    return beat->awaited[LANE_OPEN] + beat->awaited[LANE_NEW] == 0;
}

/* Starts zeroed but for `run`. */
struct outages {
    struct run *run;
    uint64_t count;
    nanos longest;
    nanos total;
    char last_greeting[GREETING_KEPT];

    /* The outage that is under way. */
    bool is_under_way;
    struct beat first_beat;
    nanos last_failed_at; /* Nothing is known of the time after the last beat. */
    time_t started_on;
    bool has_hit[LANE_COUNT];
};

/* For each beat in turn, once it has all its echoes or its time is up. */
void outages_take_beat(struct outages *, const struct beat *, nanos now);

/* Reports an outage that has not ended, adds the figures, and gives the verdict. */
void outages_finish(struct outages *);
