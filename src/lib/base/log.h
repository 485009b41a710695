/* One line for each event on standard error: a level, a message and fields, as text or as JSON.
 * Any thread may log, and none waits for the reader. No call here changes errno. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fields.h"

#include <stdatomic.h>
#include <stdbool.h>

enum log_level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG, LEVEL_TRACE };
enum log_format { LOG_AS_TEXT, LOG_AS_JSON };

/* Indexed by the two enums above, and ended by NULL. */
extern const char *const log_level_names[];
extern const char *const log_format_names[];

/* Before any thread starts. */
void log_open(void);

/* While set, the calling thread logs nothing. */
void log_mute_thread(bool);

void log_set_level(enum log_level);
void log_set_format(enum log_format);
bool log_enabled(enum log_level);

/* How many lines were lost because standard error was read too slowly, or could not be written. */
uint64_t log_dropped_lines(void);

/* Bounds the warnings that clients can cause. Starts zeroed; threads may share one. */
struct log_limit {
    _Atomic nanos window_end;
    atomic_uint lines;
    atomic_uint suppressed;
};

/* Lets `burst` lines through in ten seconds. The next line says how many were held back. */
bool log_limit_allows(struct log_limit *, unsigned burst);

/* The fields come in the order of these members. All but the level and the message are optional. */
struct log_record {
    enum log_level level;
    const char *message;
    struct fields subject; /* whom the line is about */
    struct fields fields;
    struct log_limit *limit;
    uint64_t connection_id;
};

void log_write(const struct log_record *);

/* A message, then any fields. They are macros so that a disabled level evaluates no argument. */
#define log_at(at, ...) LOG_IF(log_enabled(at), at, NULL, __VA_ARGS__, { 0 })
#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)

/* A warning that comes at most once in ten seconds. */
#define log_limited(bound, ...)                                                                    \
    LOG_IF(log_limit_allows(bound, 1), LEVEL_WARNING, bound, __VA_ARGS__)

#define LOG_IF(condition, at, bound, text, ...)                                                    \
    ((condition) ? log_write(&(struct log_record){ .level = (at),                                  \
                                                   .message = (text),                              \
                                                   .fields = FIELDS(__VA_ARGS__),                  \
                                                   .limit = (bound) })                             \
                 : (void)0)

/* As text, these are bare lines, so that an editor can follow FILE:LINE. */
void log_problems(const struct error *);

/* Traces received bytes, 16 a line. `more` follows the dump on each line. */
void log_hex_dump(const struct address *client, uint64_t offset, const void *data, size_t size,
                  struct fields more);
