#include "echoprobe/commands/check/checker.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

PRINTF_LIKE(3, 0)
static void conclude(struct checker *checker, enum check_result result, const char *format,
                     va_list arguments)
{
    checker->result = result;
    vsnprintf(checker->detail, sizeof checker->detail, format, arguments);
}

void check_pass(struct checker *checker, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    conclude(checker, CHECK_OK, format, arguments);
    va_end(arguments);
}

void check_warn(struct checker *checker, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    conclude(checker, CHECK_WARN, format, arguments);
    va_end(arguments);
}

void check_fail(struct checker *checker, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    conclude(checker, CHECK_FAIL, format, arguments);
    va_end(arguments);
    /* The test's own explanation does not apply to a connection that never opened. */
    if (problem_is_in_opening(&checker->problem) && !checker->is_opening_tested)
        snprintf(checker->detail, sizeof checker->detail, "a connection did not open");
    size_t length = strlen(checker->detail);
    if (checker->problem.kind != PROBLEM_NONE)
        snprintf(checker->detail + length, sizeof checker->detail - length, ": %s",
                 checker->problem.text);
}

uint64_t check_limit_size(const struct checker *checker, uint64_t size)
{
    uint64_t most = (uint64_t)checker->options->size;
    return most && most < size ? most : size;
}

uint64_t check_bytes_for(const struct checker *checker, double seconds, uint64_t least,
                         uint64_t most)
{
    return (uint64_t)fmin(fmax(checker->bytes_per_second * seconds, (double)least), (double)most);
}

int check_round_trips_for(const struct checker *checker, double seconds, int least, int most)
{
    return (int)fmin(fmax(seconds / clock_seconds(checker->round_trip + 1), least), most);
}
