/* The kinds that are numbers, times, booleans and choices. */
#include "echod/settings/hint.h"
#include "echod/settings/kinds.h"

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
