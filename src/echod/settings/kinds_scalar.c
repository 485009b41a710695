/* The kinds that are one value: a number, a time, a choice or a text. */
#include "echod/settings/document.h"
#include "echod/settings/kinds.h"
#include "lib/base/text.h"
#include "lib/proto/greeting.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

bool kind_refuse(const struct reading *reading, const char *text, const char *remedy, ...)
{
    enum { SHOWN = 80 };
    char advice[ERROR_LINE_SIZE];
    va_list arguments;
    va_start(arguments, remedy);
    vsnprintf(advice, sizeof advice, remedy, arguments);
    va_end(arguments);

    const char *quote = is_made_of(text, "0123456789.-") ? "" : "\"";
    return fail(reading->error, "%s: %s is %s%.*s%s%s; %s", reading->place, reading->key->name,
                quote, SHOWN, text, strlen(text) > SHOWN ? "..." : "", quote, advice);
}

static bool check_separators(const struct reading *reading, const char *text)
{
    return !isdigit((unsigned char)*text) || !is_made_of(text, "0123456789,'_ .") ||
           !strpbrk(text, ",'_ ") || kind_refuse(reading, text, NO_SEPARATOR_ADVICE);
}

static bool read_integer(const struct reading *reading, const char *text, void *value)
{
    const struct key *key = reading->key;
    const char *digits = text + (*text == '-' || *text == '+');
    if (!check_separators(reading, text))
        return false;
    if (!is_made_of(digits, "0123456789"))
        return kind_refuse(reading, text, "use a whole number from %ld to %ld", key->min, key->max);
    if (digits[0] == '0' && digits[1])
        return kind_refuse(reading, text, "drop the leading zero, which could mean octal");
    long long number = strtoll(text, NULL, 10);
    if (number < key->min || number > key->max)
        return kind_refuse(reading, text, "use %ld to %ld", key->min, key->max);
    *(long *)value = (long)number;
    return true;
}

static void write_integer(const struct key *key, const void *value, FILE *file)
{
    fprintf(file, "%ld", *(const long *)value);
}

const struct kind kind_integer = { .read = read_integer, .write = write_integer };

static bool read_optional_integer(const struct reading *reading, const char *text, void *value)
{
    *(long *)value = NO_NUMBER;
    return !*text || strcasecmp(text, "none") == 0 || read_integer(reading, text, value);
}

static bool is_no_number(const void *value)
{
    return *(const long *)value == NO_NUMBER;
}

const struct kind kind_optional_integer = { .read = read_optional_integer,
                                            .write = write_integer,
                                            .is_none = is_no_number };

static bool read_record_size(const struct reading *reading, const char *text, void *value)
{
    *(long *)value = NO_NUMBER;
    if (strcasecmp(text, "match") == 0)
        return true;
    return isdigit((unsigned char)*text) && strtol(text, NULL, 10) >= reading->key->min
               ? read_integer(reading, text, value)
               : kind_refuse(reading, text, "use \"match\", or a whole number from %ld to %ld",
                             reading->key->min, reading->key->max);
}

static void write_record_size(const struct key *key, const void *value, FILE *file)
{
    if (is_no_number(value))
        fputs("\"match\"", file);
    else
        write_integer(key, value, file);
}

const struct kind kind_record_size = { .read = read_record_size, .write = write_record_size };

static bool parse_decimal(const char *text, long most, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return is_made_of(text, "0123456789.eE+-") && !*end && *number >= 0 && *number <= (double)most;
}

static bool read_percent(const struct reading *reading, const char *text, void *value)
{
    return check_separators(reading, text) &&
           (parse_decimal(text, reading->key->max, value) ||
            kind_refuse(reading, text, "use 0 to %ld, with no %% sign", reading->key->max));
}

static void write_percent(const struct key *key, const void *value, FILE *file)
{
    fprintf(file, "%.15g", *(const double *)value + 0.0 /* turns -0 into 0 */);
}

const struct kind kind_percent = { .read = read_percent, .write = write_percent };

static bool read_time(const struct reading *reading, const char *text, nanos unit, nanos *value)
{
    double number;
    if (!check_separators(reading, text))
        return false;
    if (!parse_decimal(text, reading->key->max, &number))
        return kind_refuse(reading, text, "use 0 to %ld %s, with no unit", reading->key->max,
                           unit == SECOND ? "seconds" : "milliseconds");
    /* Rounding must not turn a short time into 0, which often means never. */
    double microseconds = number * (double)unit / MICROSECOND + 0.5;
    *value = MAX((nanos)microseconds, number > 0) * MICROSECOND;
    return true;
}

static bool read_seconds(const struct reading *reading, const char *text, void *value)
{
    return read_time(reading, text, SECOND, value);
}

static void write_seconds(const struct key *key, const void *value, FILE *file)
{
    fprintf(file, "%.15g", clock_seconds(*(const nanos *)value));
}

const struct kind kind_seconds = { .read = read_seconds, .write = write_seconds };

static bool read_milliseconds(const struct reading *reading, const char *text, void *value)
{
    return read_time(reading, text, MILLISECOND, value);
}

static void write_milliseconds(const struct key *key, const void *value, FILE *file)
{
    fprintf(file, "%.15g", (double)*(const nanos *)value / MILLISECOND);
}

const struct kind kind_milliseconds = { .read = read_milliseconds, .write = write_milliseconds };

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (text_names_match(words[i], text))
            return i;
    return -1;
}

static bool read_boolean(const struct reading *reading, const char *text, void *value)
{
    static const char *const pairs[] = {
        "false", "true", "no", "yes", "off", "on", "0", "1", NULL
    };
    int found = find_word(pairs, text);
    if (found < 0)
        return kind_refuse(reading, text, "use true or false");
    *(bool *)value = found % 2;
    return true;
}

static void write_boolean(const struct key *key, const void *value, FILE *file)
{
    fputs(*(const bool *)value ? "true" : "false", file);
}

const struct kind kind_boolean = { .read = read_boolean, .write = write_boolean };

static bool read_choice(const struct reading *reading, const char *text, void *value)
{
    const char *const *choices = reading->key->choices;
    int found = find_word(choices, text);
    if (found >= 0) {
        *(int *)value = found;
        return true;
    }
    char list[TEXT_CHOICES_SIZE];
    return kind_refuse(reading, text, "use %s", text_list_choices(list, choices));
}

static void write_choice(const struct key *key, const void *value, FILE *file)
{
    kind_write_quoted(key->choices[*(const int *)value], file);
}

const struct kind kind_choice = { .read = read_choice, .write = write_choice };

void kind_write_quoted(const char *text, FILE *file)
{
    bool is_utf8 = text_is_utf8(text, strlen(text));
    fputc('"', file);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '"' || *at == '\\')
            fprintf(file, "\\%c", *at);
        else if (*at == '\n' || *at == '\r')
            fputs(*at == '\n' ? "\\n" : "\\r", file);
        else if (iscntrl(*at) || (!isascii(*at) && !is_utf8))
            fprintf(file, "\\x%02x", *at);
        else
            fputc(*at, file);
    }
    fputc('"', file);
}

static bool read_text(const struct reading *reading, const char *text, void *value)
{
    size_t length = strlen(text);
    if (length > (size_t)reading->key->max)
        return kind_refuse(reading, text, "use at most %ld bytes", reading->key->max);
    const char *copy = length ? arena_copy_text(reading->arena, text, length) : NULL;
    *(const char **)value = copy;
    return copy || !length || fail_memory(reading->error);
}

static void write_text(const struct key *key, const void *value, FILE *file)
{
    kind_write_quoted(*(const char *const *)value, file);
}

static bool is_no_text(const void *value)
{
    return !*(const char *const *)value;
}

static bool texts_equal(const void *a, const void *b)
{
    return text_equal(*(const char *const *)a, *(const char *const *)b);
}

const struct kind kind_text = { read_text, write_text, is_no_text, texts_equal,
                                .needs_quotes = true };

static bool read_label(const struct reading *reading, const char *text, void *value)
{
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            return kind_refuse(reading, text, "use one line without control characters");
    if (!text_is_utf8(text, strlen(text)))
        return kind_refuse(reading, text, "use UTF-8");
    return read_text(reading, text, value);
}

const struct kind kind_label = { read_label, write_text, is_no_text, texts_equal,
                                 .needs_quotes = true };

static bool read_path(const struct reading *reading, const char *text, void *value)
{
    if (!*text || *text == '/')
        return read_text(reading, text, value);
    char absolute[2 * PATH_MAX];
    snprintf(absolute, sizeof absolute, "%s/%s", reading->folder, text);
    return read_text(reading, absolute, value);
}

const struct kind kind_path = { read_path, write_text, is_no_text, texts_equal,
                                .needs_quotes = true };

static bool read_greeting(const struct reading *reading, const char *text, void *value)
{
    char advice[GREETING_ADVICE_SIZE];
    const char *remedy = greeting_check(text, advice);
    if (remedy)
        return kind_refuse(reading, text, "%s", remedy);
    struct greeting *greeting = value;
    return read_text(reading, text, &greeting->template) &&
           (!greeting->template || greeting_detect_json(greeting) || fail_memory(reading->error));
}

/* A struct greeting starts with its text, so the functions for text serve it too. */
const struct kind kind_greeting = { read_greeting, write_text, is_no_text, texts_equal,
                                    .needs_quotes = true };
