#include "lib/base/log.h"

#include "lib/base/log_queue.h"

#include <ctype.h>
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#define LIMIT_WINDOW (10 * SECOND)

enum { DUMP_WIDTH = 16, TIME_SIZE = 64 };

const char *const log_level_names[] = { "error", "warning", "info", "debug", "trace", NULL };
const char *const log_format_names[] = { "text", "json", NULL };

static struct {
    atomic_int level;
    atomic_bool is_json;
    bool to_journal;
    _Atomic uint64_t dropped;
    _Atomic uint64_t dropped_unreported;
} logger = { .level = LEVEL_INFO };

static _Thread_local bool is_muted;

/* JOURNAL_STREAM is inherited, so it counts only if it names our standard error. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char identity[64];
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)status.st_dev,
             (uintmax_t)status.st_ino);
    return strcmp(stream, identity) == 0;
}

/* libevent's warnings are only debug lines, since echod reports each failed call in more detail. */
static void log_libevent(int severity, const char *message)
{
    /* In JSON, the key "message" is taken by the line's own. */
    log_at(severity == EVENT_LOG_ERR ? LEVEL_ERROR : LEVEL_DEBUG, "libevent",
           field_text(logger.is_json ? "detail" : "message", message));
}

void log_open(void)
{
    logger.to_journal = stderr_is_journal();
    event_set_log_callback(log_libevent);
    tzset();
}

void log_mute_thread(bool mutes)
{
    is_muted = mutes;
}

void log_set_level(enum log_level level)
{
    atomic_store_explicit(&logger.level, (int)level, memory_order_relaxed);
}

void log_set_format(enum log_format format)
{
    logger.is_json = format == LOG_AS_JSON;
}

bool log_enabled(enum log_level level)
{
    return (int)level <= atomic_load_explicit(&logger.level, memory_order_relaxed);
}

static void count_failed_writes(void)
{
    uint64_t told;
    uint64_t lost = log_queue_take_losses(&told);
    logger.dropped += lost;
    logger.dropped_unreported += lost + told;
}

uint64_t log_dropped_lines(void)
{
    count_failed_writes();
    return logger.dropped;
}

bool log_limit_allows(struct log_limit *limit, unsigned burst)
{
    if (!log_enabled(LEVEL_WARNING))
        return false;
    nanos now = clock_now();
    nanos end = atomic_load(&limit->window_end);
    if (now >= end && atomic_compare_exchange_strong(&limit->window_end, &end, now + LIMIT_WINDOW))
        atomic_store(&limit->lines, 0);
    if (atomic_fetch_add(&limit->lines, 1) < burst)
        return true;
    atomic_fetch_add(&limit->suppressed, 1);
    return false;
}

static const char *format_time(char text[static TIME_SIZE])
{
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(text, TIME_SIZE, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    snprintf(text + length, TIME_SIZE - length, ".%03dZ", (int)(now.tv_nsec / MILLISECOND));
    return text;
}

/* The journal takes the priority off the line, and keeps the time itself. */
static void begin_line(struct line *line, enum log_level level)
{
    static const int priorities[] = { LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG, LOG_DEBUG };
    line->size = 0;
    if (logger.to_journal)
        line_printf(line, "<%d>", priorities[level]);
}

static void add_heading(struct line *line, const struct log_record *record, bool is_json)
{
    char time[TIME_SIZE];
    const char *level = log_level_names[record->level];
    if (is_json) {
        line_printf(line, "{");
        line_add_json_members(line, FIELDS(field_text("time", format_time(time)),
                                           field_text("level", level),
                                           field_long_text("message", record->message)));
    } else if (logger.to_journal) {
        line_printf(line, "%s %s", level, record->message);
    } else {
        line_printf(line, "%s %s %s", format_time(time), level, record->message);
    }
}

/* `reported` is the line's dropped= count. If the line is lost, the next one reports it. */
static void queue_line(const struct line *line, uint64_t reported)
{
    if (log_queue_add(line->bytes, line->size, reported))
        return;
    logger.dropped++;
    logger.dropped_unreported += reported + 1;
}

void log_write(const struct log_record *record)
{
    if (is_muted)
        return;
    int saved_errno = errno;
    bool is_json = logger.is_json;
    unsigned suppressed = record->limit ? atomic_exchange(&record->limit->suppressed, 0) : 0;
    count_failed_writes();
    uint64_t dropped = atomic_exchange(&logger.dropped_unreported, 0);
    const struct fields parts[] = {
        record->subject,
        record->fields,
        FIELDS(field_if(suppressed, field_number("suppressed", suppressed)),
               field_if(record->connection_id, field_number("id", record->connection_id)),
               field_if(dropped, field_number("dropped", dropped))),
    };

    struct line line;
    begin_line(&line, record->level);
    add_heading(&line, record, is_json);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        (is_json ? line_add_json_members : line_add_text_fields)(&line, parts[i]);
    line_printf(&line, is_json ? "}\n" : "\n");
    queue_line(&line, dropped);
    errno = saved_errno;
}

void log_problems(const struct error *error)
{
    for (const char *each = error->text; *each; each = strchr(each, '\n') + 1) {
        char problem[ERROR_LINE_SIZE];
        snprintf(problem, sizeof problem, "%.*s", (int)strcspn(each, "\n"), each);
        if (logger.is_json) {
            log_error(problem);
        } else {
            struct line line;
            begin_line(&line, LEVEL_ERROR);
            line_printf(&line, "%s\n", problem);
            queue_line(&line, 0);
        }
    }
}

void log_hex_dump(const struct address *client, uint64_t offset, const void *data, size_t size,
                  struct fields more)
{
    for (size_t start = 0; start < size; start += DUMP_WIDTH) {
        const unsigned char *row = (const unsigned char *)data + start;
        char hex[3 * DUMP_WIDTH + 1];
        char text[DUMP_WIDTH + 1] = "";
        for (size_t i = 0; i < MIN(size - start, DUMP_WIDTH); i++) {
            snprintf(hex + 3 * i, sizeof hex - 3 * i, " %02x", row[i]);
            text[i] = (char)(isprint(row[i]) && !strchr("\"\\", row[i]) ? row[i] : '.');
        }
        log_write(&(struct log_record){
            .level = LEVEL_TRACE,
            .message = "received",
            .subject =
                FIELDS(field_address("client", client), field_number("offset", offset + start),
                       field_quoted_text("hex", hex + 1), field_quoted_text("text", text)),
            .fields = more,
        });
    }
}
