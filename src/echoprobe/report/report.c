#include "echoprobe/report/report.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (500 * MILLISECOND)
#define CLEAR_TO_END "\033[K"
#define PRECISION JSON_REAL_PRECISION(10)

static bool is_text(const struct run *run)
{
    return !run->options->json && !run->options->json_lines;
}

void report_set(struct run *run, const char *key, json_t *value)
{
    json_object_set_new(run->result, key, value);
}

void report_text(struct run *run, const char *key, const char *text)
{
    report_set(run, key, json_string(text));
}

void report_count(struct run *run, const char *key, uint64_t count)
{
    report_set(run, key, json_integer((json_int_t)count));
}

void report_number(struct run *run, const char *key, double number)
{
    report_set(run, key, json_real(number));
}

void report_progress(struct run *run, const char *format, ...)
{
    nanos now = clock_now();
    if (now - run->progress_shown_at < PROGRESS_INTERVAL)
        return;
    run->progress_shown_at = now;
    if (!is_text(run) || !isatty(STDERR_FILENO))
        return;
    char line[80];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\r%s" CLEAR_TO_END, line);
}

static void clear_progress(const struct run *run)
{
    if (run->progress_shown_at && is_text(run) && isatty(STDERR_FILENO))
        fputs("\r" CLEAR_TO_END, stderr);
}

static void print_json_line(const char *name, json_t *members)
{
    json_t *line = json_pack("{ss}", "event", name);
    json_object_update(line, members);
    json_dumpf(line, stdout, PRECISION);
    putchar('\n');
    json_decref(line);
}

void report_event(struct run *run, const char *name, json_t *event)
{
    clear_progress(run);
    if (run->options->json_lines)
        print_json_line(name, event);
    else if (is_text(run) && run->print_event)
        run->print_event(name, event, run->result);
    if (fflush(stdout) != 0)
        *run->is_interrupted = true;
}

void report_note(struct run *run, const char *limit, const char *format, ...)
{
    if (!json_object_get(run->result, "notes"))
        report_set(run, "notes", json_array());
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(
        json_object_get(run->result, "notes"),
        json_pack("{ssso}", "limit", limit, "message", json_vsprintf(format, arguments)));
    va_end(arguments);
}

void report_pause(struct run *run, nanos paused)
{
    if (paused > 0)
        report_note(run, "pause",
                    "echoprobe itself fell behind: it did not run for %.1f s, and cannot tell what "
                    "the path did meanwhile",
                    clock_seconds(paused));
}

void report_threshold(struct run *run, const char *format, ...)
{
    char text[sizeof run->problem.text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (run->problem.kind == PROBLEM_NONE)
        problem_set(&run->problem, PROBLEM_THRESHOLD, "%s", text);
    else
        problem_append(&run->problem, "; %s", text);
}

static json_t *describe(const struct problem *problem)
{
    if (problem->kind == PROBLEM_NONE)
        return json_null();
    return json_pack("{ssso*so*}", "kind", problem_name(problem->kind), "message",
                     json_string(problem->text), "offset_bytes",
                     problem->has_offset ? json_integer((json_int_t)problem->offset) : NULL);
}

static void print_text(const struct run *run, void (*print_summary)(const json_t *))
{
    if (!run->has_summary)
        return;
    print_summary(run->result);
    const json_t *notes = json_object_get(run->result, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        printf("note: %s\n", text_at(json_array_get(notes, i), "message"));
}

int report_finish(struct run *run, void (*print_summary)(const json_t *))
{
    struct problem *problem = &run->problem;
    if (problem->hint && problem->offset == 0 && !run->target->has_echoed)
        problem_append(problem, "; %s", problem->hint);
    report_set(run, "ok", json_boolean(problem->kind == PROBLEM_NONE));
    report_set(run, "error", describe(problem));
    clear_progress(run);
    if (is_text(run)) {
        print_text(run, print_summary);
    } else if (run->options->json_lines) {
        print_json_line("summary", run->result);
    } else {
        json_dumpf(run->result, stdout, JSON_INDENT(2) | PRECISION);
        putchar('\n');
    }
    json_decref(run->result);
    if (problem->kind == PROBLEM_NONE)
        return EXIT_SUCCESS;
    fflush(stdout);
    fprintf(stderr, "echoprobe: %s\n", problem->text);
    return problem_is_in_opening(problem) ? EXIT_NO_CONNECTION : EXIT_BAD_ECHO;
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
