#include "echoprobe/report/evidence.h"

#include <sys/param.h>

/* Somewhat less than a second, since the server's second does not start exactly with ours. */
#define FIRST_SECOND (900 * MILLISECOND)

void totals_count_opening(struct totals *totals, const struct link *link)
{
    totals->connected++;
    if (!link->target->options->udp)
        histogram_add(&totals->connect_time, link->connected_at - link->began_at);
    if (link->tls)
        histogram_add(&totals->handshake_time, link->handshake_done_at - link->connected_at);
}

static void count_timeout(struct totals *totals, const struct session *session,
                          const struct message_result *result, nanos due)
{
    if (totals->lost + totals->late == 0)
        totals->first_timeout =
            (struct first_timeout){ session->received,
                                    result->now - MAX(session->last_heard_at, result->due) };
    totals->lost++;
    if (due < FIRST_SECOND && totals->first_second.lost++ == 0)
        totals->first_second.first_lost_due = due;
}

void totals_count_result(struct totals *totals, const struct session *session,
                         const struct message_result *result, nanos started_at)
{
    nanos due = result->due - started_at;
    if (result->outcome == OUTCOME_OVERDUE) {
        count_timeout(totals, session, result, due);
        return;
    }
    if (result->outcome == OUTCOME_RETURNED) {
        totals->returned++;
    } else if (result->outcome == OUTCOME_LATE && totals->lost > 0) {
        totals->lost--;
        totals->late++;
    } else {
        totals->repeated++;
        return;
    }
    totals->reordered += result->is_reordered;
    totals->elapsed = result->now - started_at;
    if (!result->due)
        return;
    histogram_add(&totals->latency, result->now - result->due);
    if (due < FIRST_SECOND) {
        totals->first_second.returned++;
        totals->first_second.last_returned_due = MAX(totals->first_second.last_returned_due, due);
    }
}

void totals_merge(struct totals *sum, const struct totals *part)
{
    if (sum->lost + sum->late == 0) {
        sum->first_timeout = part->first_timeout;
        sum->first_second = part->first_second;
    }
    sum->sent += part->sent;
    sum->returned += part->returned;
    sum->late += part->late;
    sum->lost += part->lost;
    sum->repeated += part->repeated;
    sum->reordered += part->reordered;
    sum->dropped_by_probe += part->dropped_by_probe;
    sum->bytes_one_way += part->bytes_one_way;
    sum->connected += part->connected;
    sum->served += part->served;
    sum->failed += part->failed;
    sum->never_served += part->never_served;
    sum->ended_early += part->ended_early;
    sum->elapsed = MAX(sum->elapsed, part->elapsed);
    sum->sending_time = MAX(sum->sending_time, part->sending_time);
    sum->busy_time = MAX(sum->busy_time, part->busy_time);
    sum->paused = MAX(sum->paused, part->paused);
    sum->furthest_behind = MAX(sum->furthest_behind, part->furthest_behind);
    sum->has_full_window |= part->has_full_window;
    histogram_merge(&sum->latency, &part->latency);
    histogram_merge(&sum->connect_time, &part->connect_time);
    histogram_merge(&sum->handshake_time, &part->handshake_time);
    problem_keep(&sum->problem, &part->problem);
}
