/* One line an event on standard error: a message, then key=value pairs. Any thread may log. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum log_level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG, LEVEL_TRACE };

/* Indexed by level and ended by NULL. */
extern const char *const log_level_names[];

/* Before any thread starts. */
void log_open(void);

void log_set_level(enum log_level);
bool log_enabled(enum log_level);
void log_write(enum log_level, const char *format, ...) PRINTF_LIKE(2, 3);

/* Macros, so that the arguments of a disabled level cost nothing. */
#define log_at(level, ...) (log_enabled(level) ? log_write(level, __VA_ARGS__) : (void)0)
#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)

/* Bare lines, so that an editor can follow FILE:LINE. */
void log_problems(const struct error *);

void log_hex_dump(const char *client, uint64_t offset, const void *data, size_t size);

/* Bounds the lines that clients can cause. Starts zeroed; threads may share one. */
struct log_limit {
    _Atomic nanos window_end;
    atomic_uint lines;
    atomic_uint suppressed;
};

/* Lets `burst` lines through in ten seconds. The next line says how many were held back. */
bool log_limit_allows(struct log_limit *, unsigned burst);
void log_write_limited(struct log_limit *, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_limited(limit, burst, ...)                                                             \
    (log_limit_allows(limit, burst) ? log_write_limited(limit, __VA_ARGS__) : (void)0)

enum { LOG_VALUE_SIZE = 1024 };

/* Any text as one value: quoted and escaped where it has to be, and cut if it is too long. */
const char *log_quote(char value[static LOG_VALUE_SIZE], const char *text);

/* Valid until the end of the enclosing block. */
#define QUOTED(text) log_quote((char[LOG_VALUE_SIZE]){ 0 }, text)
