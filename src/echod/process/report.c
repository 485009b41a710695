#include "echod/process/report.h"

#include <string.h>

static void add(struct report *report, const char *bytes, size_t size)
{
    if (evbuffer_add(report->text, bytes, size) < 0)
        fail_memory(report->error);
}

void report_open_row(struct report *report, const char *heading, struct fields fields)
{
    struct line line;
    line.size = 0;
    if (report->as_json) {
        line_printf(&line, "%s{", report->rows++ ? "," : "");
        line_add_json_members(&line, fields);
    } else {
        line_printf(&line, "%s", heading ? heading : "");
        line_add_text_fields(&line, fields);
        line_printf(&line, "\n");
    }
    add(report, line.bytes, line.size);
}

void report_row(struct report *report, const char *heading, struct fields fields)
{
    report_open_row(report, heading, fields);
    if (report->as_json)
        add(report, "}", 1);
}

void report_json(struct report *report, const char *json)
{
    report->rows = 0;
    if (report->as_json)
        add(report, json, strlen(json));
}
