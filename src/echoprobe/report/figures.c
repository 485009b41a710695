#include "echoprobe/report/figures.h"

#include "echoprobe/report/times.h"

#include <inttypes.h>

void figures_report_common(struct report *report, const struct evidence *evidence)
{
    static const char *const keys[STEP_OPEN] = { [STEP_CONNECT] = "connect_ms",
                                                 [STEP_VIA] = "via_ms",
                                                 [STEP_HANDSHAKE] = "handshake_ms",
                                                 [STEP_GREETING] = "greeting_ms" };
    for (enum link_step step = 0; step < STEP_OPEN; step++)
        if (keys[step] && !json_object_get(report->result, keys[step]))
            times_report_percentiles(report, keys[step], &evidence->step_times[step]);
    if (evidence->greetings) {
        json_t *list = json_array();
        const char *key;
        json_t *greeting;
        json_object_foreach (evidence->greetings, key, greeting)
            json_array_append(list, greeting);
        report_set(report, "greetings", list);
    }
    if (*report->is_interrupted)
        report_count(report, "unanswered", evidence->unanswered);
    if (evidence->paused > 0)
        report_note(report, "pause",
                    "echoprobe itself fell behind: it did not run for %.1f s, and cannot tell what "
                    "the path did meanwhile",
                    clock_seconds(evidence->paused));
}

void figures_report_messages(struct report *report, const struct evidence *evidence)
{
    const struct message_counts *counts = &evidence->messages;
    uint64_t own_losses = evidence_own_losses(evidence);
    report->has_summary = true;
    report_count(report, "sent", counts->sent);
    report_count(report, "received", counts->returned);
    report_count(report, "lost", counts->lost);
    report_count(report, "late", counts->late);
    report_count(report, "repeated", counts->repeated);
    if (uses_datagrams(report->options)) {
        report_count(report, "reordered", counts->reordered);
        report_count(report, "dropped_by_probe", own_losses);
    }
    report_number(report, "loss_percent", evidence_loss_percent(evidence));
    report_number(report, "elapsed_seconds", clock_seconds(counts->elapsed));
    if (own_losses > 0)
        report_note(report, "socket_buffer",
                    "echoprobe's own receive buffer dropped %" PRIu64 " of the lost datagrams",
                    own_losses);
}

void figures_report_retransmits(struct report *report, const struct evidence *evidence)
{
    if (!uses_datagrams(report->options))
        report_count(report, "retransmits", evidence->retransmits);
}

void figures_print_messages(const json_t *result)
{
    printf("%.0f sent, %.0f received, %.0f lost, %.0f late, %.0f repeated, ",
           number_at(result, "sent"), number_at(result, "received"), number_at(result, "lost"),
           number_at(result, "late"), number_at(result, "repeated"));
    if (number_at(result, "reordered") > 0)
        printf("%.0f reordered, ", number_at(result, "reordered"));
    if (number_at(result, "retransmits") > 0)
        printf("%.0f retransmits, ", number_at(result, "retransmits"));
    if (number_at(result, "unanswered") > 0)
        printf("%.0f unanswered, ", number_at(result, "unanswered"));
    printf("%.4g%% loss, time %.3f s\n", number_at(result, "loss_percent"),
           number_at(result, "elapsed_seconds"));
}

void figures_report_connections(struct report *report, const struct evidence *evidence)
{
    report_count(report, "connections_opened", evidence->connections.served);
    report_count(report, "connections_failed", evidence->connections.failed);
    report_count(report, "connections_ended", evidence->connections.ended_early);
}

void figures_print_connections(const json_t *result)
{
    printf("opened, %.0f failed", number_at(result, "connections_failed"));
    if (number_at(result, "connections_ended") > 0)
        printf(" (%.0f ended after they had echoed)", number_at(result, "connections_ended"));
}
