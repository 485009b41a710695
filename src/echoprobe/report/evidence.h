/* All that a run has found out. The engine and the command fill it, and only verdict.h judges it.
 * Each thread fills one of its own. */
#pragma once

#include "echoprobe/net/link.h"
#include "echoprobe/report/histogram.h"
#include "echoprobe/report/timeline.h"

#include <jansson.h>

enum message_outcome {
    MESSAGE_RETURNED,
    MESSAGE_OVERDUE,  /* It may yet turn out late. */
    MESSAGE_LATE,     /* It was overdue before. */
    MESSAGE_REPEATED, /* UDP only */
};

/* What became of one message. */
struct message_result {
    enum message_outcome outcome;
    uint64_t number;
    nanos due; /* 0 if that is no longer known */
    nanos now;
    bool is_reordered; /* A later message has returned before it. */
};

/* The first message of a stream that timed out. */
struct first_timeout {
    uint64_t offset; /* how much of the echo had come */
    nanos silent_for;
};

/* The first second's messages, to spot a rate limit: it answers all at first, and then none. */
struct first_second {
    uint64_t returned;
    uint64_t lost;
    nanos last_returned_due;
    nanos first_lost_due;
};

/* Of ping, load and spread, where each loss counts. Times count from the start of the sending. */
struct message_counts {
    uint64_t sent;
    uint64_t returned; /* in time */
    uint64_t late;
    uint64_t lost;
    uint64_t repeated;
    uint64_t reordered;
    uint64_t bytes_one_way; /* with --direction */
    nanos elapsed;          /* until the last echo */
    nanos sending_time;
    struct first_timeout first_timeout;
    struct first_second first_second;
    struct histogram latency;
};

/* Of the same commands. `failed` includes the three after it. */
struct connection_counts {
    uint64_t served; /* those that have echoed */
    uint64_t failed;
    uint64_t never_served;
    uint64_t went_silent;
    uint64_t ended_early;
};

struct failure_count {
    uint64_t tried;
    uint64_t failed;
};

struct outage_findings {
    uint64_t count;        /* of those that are over */
    uint64_t count_on_new; /* those in which a new connection failed */
    nanos total;
    nanos longest;
    bool has_not_ended;
    struct failure_count messages; /* on the open connections */
    struct failure_count new_connections;
    uint64_t dropped;             /* open connections */
    struct histogram round_trips; /* on the open connections */
};

/* Of load --ping. */
struct ping_findings {
    struct histogram latency;
    struct failure_count messages;
};

struct port_findings {
    size_t wanted; /* that must echo */
    size_t missing;
    size_t leaks; /* that must be blocked, and are not */
    char leaks_text[PORTS_TEXT_SIZE];
};

struct mtu_findings {
    size_t path_mtu; /* 0: not found */
    bool is_lower_bound;
    bool is_black_hole;
};

/* Starts zeroed. evidence_clear is needed. */
struct evidence {
    /* The engine notes these for every command. */
    bool has_echo;
    nanos slowest_echo;
    uint64_t unanswered; /* at an interruption */
    nanos longest_unanswered;
    uint64_t opened;
    uint64_t retransmits;
    struct histogram step_times[STEP_OPEN];
    json_t *greetings; /* a sample of the different ones */
    uint64_t unexpected_greetings;
    char unexpected_greeting[GREETING_KEPT]; /* the first of them */

    /* What echoprobe's own machine got wrong. */
    struct wire_drops drops;
    nanos paused;
    nanos busy_time;
    nanos furthest_behind; /* how late it was with a message of --rate */
    bool has_full_window;  /* A stream's window could not grow any further. */

    struct problem failure; /* the first of a connection that had to work, or of echoprobe itself */
    struct problem doubt;   /* why the command cannot tell */

    /* Each command fills the part that it measures. */
    struct message_counts messages;
    struct connection_counts connections;
    struct timeline *timeline; /* only for --plot */
    double messages_per_second;
    struct ping_findings idle_ping;
    struct ping_findings loaded_ping;
    const json_t *instances; /* of spread: objects with a "name", "connections" and "percent" */
    struct outage_findings outages;
    struct port_findings ports;
    struct mtu_findings mtu;
    char failed_tests[200];
};

void evidence_clear(struct evidence *);

/* For a link that has just opened. */
void evidence_count_opening(struct evidence *, const struct link *);

/* For a link without a greeting too. */
bool evidence_is_greeting_expected(const struct link *);

void evidence_count_message(struct evidence *, const struct message_result *, nanos started_at,
                            struct first_timeout);

/* Adds what another thread's engine has noted, and its messages and connections. */
void evidence_merge(struct evidence *sum, const struct evidence *);

/* The share of messages that were lost or late, among those that have had their time. */
double evidence_loss_percent(const struct evidence *);

/* The lost datagrams that echoprobe's own receive buffer had no room for. */
uint64_t evidence_own_losses(const struct evidence *);
