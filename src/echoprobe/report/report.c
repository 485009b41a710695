#include "echoprobe/report/report.h"

#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (500 * MILLISECOND)
#define CLEAR_TO_END "\033[K"
#define PRECISION JSON_REAL_PRECISION(10)

static bool is_text(const struct report *report)
{
    return !report->options->json && !report->options->json_lines;
}

void report_set(struct report *report, const char *key, json_t *value)
{
    json_object_set_new(report->result, key, value);
}

void report_text(struct report *report, const char *key, const char *text)
{
    report_set(report, key, json_string(text));
}

void report_count(struct report *report, const char *key, uint64_t count)
{
    report_set(report, key, json_integer((json_int_t)count));
}

void report_number(struct report *report, const char *key, double number)
{
    report_set(report, key, json_real(number));
}

void report_progress(struct report *report, const char *format, ...)
{
    nanos now = clock_now();
    if (now - report->progress_shown_at < PROGRESS_INTERVAL)
        return;
    report->progress_shown_at = now;
    if (!is_text(report) || !isatty(STDERR_FILENO))
        return;
    char line[80];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%s" CLEAR_TO_END, line);
}

static void clear_progress(const struct report *report)
{
    if (report->progress_shown_at && is_text(report) && isatty(STDERR_FILENO))
        fputs("\r" CLEAR_TO_END, stderr);
}

static void print_json_line(const char *name, json_t *members)
{
    json_t *line = json_pack("{ssso}", "event", name, "time", report_time(0));
    json_object_update(line, members);
    json_dumpf(line, stdout, PRECISION);
    putchar('\n');
    json_decref(line);
}

void report_event(struct report *report, const char *name, const char *list, json_t *event)
{
    if (list)
        json_array_append(json_object_get(report->result, list), event);
    clear_progress(report);
    if (report->options->json_lines)
        print_json_line(name, event);
    else if (is_text(report) && report->print_event)
        report->print_event(name, event, report->result);
    json_decref(event);
    if (fflush(stdout) != 0)
        *report->is_interrupted = true;
}

void report_note(struct report *report, const char *limit, const char *format, ...)
{
    if (!json_object_get(report->result, "notes"))
        report_set(report, "notes", json_array());
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(
        json_object_get(report->result, "notes"),
        json_pack("{ssso}", "limit", limit, "message", json_vsprintf(format, arguments)));
    va_end(arguments);
}

static json_t *describe(const struct problem *problem)
{
    if (problem->kind == PROBLEM_NONE)
        return json_null();
    return json_pack("{ssso*so*}", "kind", problem_name(problem->kind), "message",
                     json_string(problem->text), "offset_bytes",
                     problem->has_offset ? json_integer((json_int_t)problem->offset) : NULL);
}

/* ping and spread have shown them in their own way. */
static void print_greetings(const json_t *result)
{
    enum { PRINTED_MAX = 5 };
    const json_t *greetings = json_object_get(result, "greetings");
    const json_t *times = json_object_get(result, "greeting_ms");
    size_t count = json_object_get(result, "instances") ? 0 : json_array_size(greetings);
    if (!json_is_object(times))
        return;
    for (size_t i = 0; i < count && i < PRINTED_MAX; i++)
        printf("greeting: %s\n", json_string_value(json_array_get(greetings, i)));
    if (count > PRINTED_MAX)
        puts("greeting: others, which --json lists");
    printf("greetings took %.3f ms on average, and at most %.3f ms\n", number_at(times, "avg"),
           number_at(times, "max"));
}

static void print_text(const struct report *report, void (*print_summary)(const json_t *))
{
    if (!report->has_summary)
        return;
    print_summary(report->result);
    print_greetings(report->result);
    const json_t *notes = json_object_get(report->result, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        printf("note: %s\n", text_at(json_array_get(notes, i), "message"));
}

void report_finish(struct report *report, const struct problem *verdict,
                   void (*print_summary)(const json_t *))
{
    report_set(report, "ok", json_boolean(verdict->kind == PROBLEM_NONE));
    report_set(report, "error", describe(verdict));
    clear_progress(report);
    if (is_text(report)) {
        print_text(report, print_summary);
    } else if (report->options->json_lines) {
        print_json_line("summary", report->result);
    } else {
        json_dumpf(report->result, stdout, JSON_INDENT(2) | PRECISION);
        putchar('\n');
    }
    json_decref(report->result);
    fflush(stdout);
    if (verdict->kind != PROBLEM_NONE)
        fprintf(stderr, "echoprobe: %s\n", verdict->text);
}

json_t *report_time(nanos ago)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    time_t then = (time_t)((now.tv_sec * SECOND + now.tv_nsec - ago) / SECOND);
    char text[sizeof "2026-12-25T09:30:00Z"] = "";
    strftime(text, sizeof text, "%FT%TZ", gmtime_r(&then, &(struct tm){ 0 }));
    return json_string(text);
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
