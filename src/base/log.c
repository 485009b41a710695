#include "base/log.h"

#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#define LIMIT_WINDOW (10 * SECOND)

/* Up to PIPE_BUF, the lines of several threads cannot mix. */
enum { LINE_SIZE = PIPE_BUF, DUMP_WIDTH = 16 };

const char *const log_level_names[] = { "error", "warning", "info", "debug", "trace", NULL };

static struct {
    atomic_int level;
    bool to_journal;
} logger = { .level = LEVEL_INFO };

/* The variable is inherited, so it counts only if it names our standard error. */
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

/* echod reports each failure of libevent itself, with more to go on. */
static void log_libevent(int severity, const char *message)
{
    log_at(severity == EVENT_LOG_ERR ? LEVEL_ERROR : LEVEL_DEBUG, "libevent message=%s",
           QUOTED(message));
}

void log_open(void)
{
    logger.to_journal = stderr_is_journal();
    event_set_log_callback(log_libevent);
    tzset();
}

void log_set_level(enum log_level level)
{
    atomic_store_explicit(&logger.level, (int)level, memory_order_relaxed);
}

bool log_enabled(enum log_level level)
{
    return (int)level <= atomic_load_explicit(&logger.level, memory_order_relaxed);
}

static size_t format_prefix(char line[static LINE_SIZE], enum log_level level)
{
    static const int priorities[] = { LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG, LOG_DEBUG };
    if (logger.to_journal)
        return (size_t)snprintf(line, LINE_SIZE, "<%d>%s ", priorities[level],
                                log_level_names[level]);

    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(line, LINE_SIZE, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    return length + (size_t)snprintf(line + length, LINE_SIZE - length, ".%03dZ %s ",
                                     (int)(now.tv_nsec / MILLISECOND), log_level_names[level]);
}

void log_write(enum log_level level, const char *format, ...)
{
    int saved_errno = errno;
    char line[LINE_SIZE];
    size_t length = format_prefix(line, level);

    errno = saved_errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - length, format, arguments);
    va_end(arguments);

    length = strlen(line);
    line[length++] = '\n';
    /* Not through stdio, whose lock would make every thread wait behind one that is blocked. */
    if (write(STDERR_FILENO, line, length) < 0)
        errno = saved_errno;
}

void log_problems(const struct error *error)
{
    for (const char *line = error->text; *line; line = strchr(line, '\n') + 1)
        fprintf(stderr, "%s%.*s\n", logger.to_journal ? "<3>" : "", (int)strcspn(line, "\n"), line);
}

static bool is_printable(unsigned char byte)
{
    return byte >= ' ' && byte <= '~';
}

void log_hex_dump(const char *client, uint64_t offset, const void *data, size_t size)
{
    for (size_t start = 0; start < size; start += DUMP_WIDTH) {
        const unsigned char *row = (const unsigned char *)data + start;
        char hex[3 * DUMP_WIDTH + 1];
        char text[DUMP_WIDTH + 1] = "";
        for (size_t i = 0; i < MIN(size - start, DUMP_WIDTH); i++) {
            snprintf(hex + 3 * i, sizeof hex - 3 * i, " %02x", row[i]);
            text[i] = (char)(is_printable(row[i]) && !strchr("\"\\", row[i]) ? row[i] : '.');
        }
        log_write(LEVEL_TRACE, "received client=%s offset=%" PRIu64 " hex=\"%s\" text=\"%s\"",
                  client, offset + start, hex + 1, text);
    }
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

void log_write_limited(struct log_limit *limit, const char *format, ...)
{
    char message[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    unsigned suppressed = atomic_exchange(&limit->suppressed, 0);
    if (suppressed)
        log_write(LEVEL_WARNING, "%s suppressed=%u", message, suppressed);
    else
        log_write(LEVEL_WARNING, "%s", message);
}

static bool needs_quotes(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!is_printable((unsigned char)*at) || strchr(" \"\\=", *at))
            return true;
    return !*text || strlen(text) >= LOG_VALUE_SIZE;
}

const char *log_quote(char value[static LOG_VALUE_SIZE], const char *text)
{
    if (!needs_quotes(text))
        return memcpy(value, text, strlen(text) + 1);

    size_t length = 0;
    value[length++] = '"';
    for (; *text && length + sizeof "\\xff...\"" <= LOG_VALUE_SIZE; text++) {
        unsigned char byte = (unsigned char)*text;
        const char *form = strchr("\"\\", byte) ? "\\%c" : "%c";
        length += (size_t)snprintf(value + length, LOG_VALUE_SIZE - length,
                                   is_printable(byte) ? form : "\\x%02x", byte);
    }
    snprintf(value + length, LOG_VALUE_SIZE - length, "%s\"", *text ? "..." : "");
    return value;
}
