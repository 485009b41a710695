#include "echoprobe/report/evidence.h"

#include "echoprobe/net/opening.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Somewhat less than a second, since the server's second does not start exactly with ours. */
#define FIRST_SECOND (900 * MILLISECOND)

enum { GREETINGS_MAX = 100 };

void evidence_clear(struct evidence *evidence)
{
    json_decref(evidence->greetings);
    free(evidence->timeline);
}

static void keep_greeting(struct evidence *evidence, const char *key, const char *greeting)
{
    if (!evidence->greetings)
        evidence->greetings = json_object();
    if (json_object_size(evidence->greetings) < GREETINGS_MAX &&
        !json_object_get(evidence->greetings, key))
        json_object_set_new(evidence->greetings, key, json_string(greeting));
}

/* Greetings often name the client's port, which would make each of them a different one. */
static const char *without_ports(char key[static GREETING_KEPT], const char *greeting)
{
    size_t length = strcspn(greeting, " ");
    char *end = mempcpy(key, greeting, length);
    for (const char *at = greeting + length; *at; at++)
        if (end == key || end[-1] != ':' || !isdigit((unsigned char)*at))
            *end++ = *at;
    *end = '\0';
    return key;
}

bool evidence_is_greeting_expected(const struct link *link)
{
    const char *pattern = link_options(link)->expect_greeting;
    return !pattern || !link->greeting || fnmatch(pattern, link->greeting, 0) == 0;
}

void evidence_count_opening(struct evidence *evidence, const struct link *link)
{
    evidence->opened++;
    for (enum link_step step = 0; step < STEP_OPEN; step++)
        if (opening_has_step(link, step) && !(step == STEP_CONNECT && link->wire.is_datagram))
            histogram_add(&evidence->step_times[step], link->took[step]);
    if (!link->greeting)
        return;
    char key[GREETING_KEPT];
    keep_greeting(evidence, without_ports(key, link->greeting), link->greeting);
    if (!evidence_is_greeting_expected(link) && evidence->unexpected_greetings++ == 0)
        memcpy(evidence->unexpected_greeting, link->greeting, GREETING_KEPT);
}

void evidence_count_message(struct evidence *evidence, const struct message_result *result,
                            nanos started_at, struct first_timeout if_first)
{
    struct message_counts *counts = &evidence->messages;
    struct first_second *first = &counts->first_second;
    nanos due = result->due - started_at;
    if (result->outcome == MESSAGE_OVERDUE) {
        if (counts->lost++ + counts->late == 0)
            counts->first_timeout = if_first;
        if (due < FIRST_SECOND && first->lost++ == 0)
            first->first_lost_due = due;
        return;
    }
    if (result->outcome == MESSAGE_RETURNED) {
        counts->returned++;
    } else if (result->outcome == MESSAGE_LATE && counts->lost > 0) {
        counts->lost--;
        counts->late++;
    } else {
        counts->repeated++;
        return;
    }
    counts->reordered += result->is_reordered;
    counts->elapsed = result->now - started_at;
    if (!result->due)
        return;
    histogram_add(&counts->latency, result->now - result->due);
    if (due < FIRST_SECOND) {
        first->returned++;
        first->last_returned_due = MAX(first->last_returned_due, due);
    }
}

static void merge_first_second(struct first_second *sum, const struct first_second *part)
{
    if (part->lost > 0 && (sum->lost == 0 || part->first_lost_due < sum->first_lost_due))
        sum->first_lost_due = part->first_lost_due;
    sum->returned += part->returned;
    sum->lost += part->lost;
    sum->last_returned_due = MAX(sum->last_returned_due, part->last_returned_due);
}

static void merge_messages(struct message_counts *sum, const struct message_counts *part)
{
    if (sum->lost + sum->late == 0)
        sum->first_timeout = part->first_timeout;
    merge_first_second(&sum->first_second, &part->first_second);
    sum->sent += part->sent;
    sum->returned += part->returned;
    sum->late += part->late;
    sum->lost += part->lost;
    sum->repeated += part->repeated;
    sum->reordered += part->reordered;
    sum->bytes_one_way += part->bytes_one_way;
    sum->elapsed = MAX(sum->elapsed, part->elapsed);
    sum->sending_time = MAX(sum->sending_time, part->sending_time);
    histogram_merge(&sum->latency, &part->latency);
}

static void merge_connections(struct connection_counts *sum, const struct connection_counts *part)
{
    sum->served += part->served;
    sum->failed += part->failed;
    sum->never_served += part->never_served;
    sum->went_silent += part->went_silent;
    sum->ended_early += part->ended_early;
}

static void merge_openings(struct evidence *sum, const struct evidence *part)
{
    sum->opened += part->opened;
    for (enum link_step step = 0; step < STEP_OPEN; step++)
        histogram_merge(&sum->step_times[step], &part->step_times[step]);
    const char *key;
    json_t *greeting;
    json_object_foreach (part->greetings, key, greeting)
        keep_greeting(sum, key, json_string_value(greeting));
    if (sum->unexpected_greetings == 0)
        memcpy(sum->unexpected_greeting, part->unexpected_greeting, GREETING_KEPT);
    sum->unexpected_greetings += part->unexpected_greetings;
}

void evidence_merge(struct evidence *sum, const struct evidence *part)
{
    sum->has_echo |= part->has_echo;
    sum->slowest_echo = MAX(sum->slowest_echo, part->slowest_echo);
    sum->unanswered += part->unanswered;
    sum->longest_unanswered = MAX(sum->longest_unanswered, part->longest_unanswered);
    merge_openings(sum, part);
    sum->retransmits += part->retransmits;
    if (part->timeline)
        timeline_merge(sum->timeline, part->timeline);
    sum->drops.overflowed += part->drops.overflowed;
    sum->drops.discarded += part->drops.discarded;
    sum->paused = MAX(sum->paused, part->paused);
    sum->busy_time = MAX(sum->busy_time, part->busy_time);
    sum->furthest_behind = MAX(sum->furthest_behind, part->furthest_behind);
    sum->has_full_window |= part->has_full_window;
    problem_keep(&sum->failure, &part->failure);
    merge_messages(&sum->messages, &part->messages);
    merge_connections(&sum->connections, &part->connections);
}

double evidence_loss_percent(const struct evidence *evidence)
{
    const struct message_counts *counts = &evidence->messages;
    uint64_t missed = counts->lost + counts->late;
    return missed ? 100.0 * (double)missed / (double)(missed + counts->returned) : 0;
}

uint64_t evidence_own_losses(const struct evidence *evidence)
{
    return MIN(evidence->drops.overflowed, evidence->messages.lost);
}
