#include "echoprobe/net/problem.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool problem_set(struct problem *problem, enum problem_kind kind, const char *format, ...)
{
    *problem = (struct problem){ .kind = kind };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem->text, sizeof problem->text, format, arguments);
    va_end(arguments);
    return false;
}

bool problem_append(struct problem *problem, const char *format, ...)
{
    size_t length = strlen(problem->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem->text + length, sizeof problem->text - length, format, arguments);
    va_end(arguments);
    return false;
}

bool problem_quote(struct problem *problem, const char *bytes, size_t size, size_t most)
{
    problem_append(problem, "\"");
    for (size_t i = 0; i < size && i < most; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte == '\r' || byte == '\n')
            problem_append(problem, "\\%c", byte == '\r' ? 'r' : 'n');
        else
            problem_append(problem, isprint(byte) && !strchr("\"\\", byte) ? "%c" : "\\x%02x",
                           byte);
    }
    return problem_append(problem, size > most ? "\"..." : "\"");
}

bool problem_set_offset(struct problem *problem, uint64_t offset)
{
    problem->has_offset = true;
    problem->offset = offset;
    return false;
}

bool problem_set_own(struct problem *problem)
{
    problem_set(problem, PROBLEM_CONNECT, "echoprobe itself failed: %m");
    problem->is_own = true;
    return false;
}

bool problem_is_in_opening(const struct problem *problem)
{
    return problem->kind >= PROBLEM_CONNECT && problem->kind <= PROBLEM_GREETING;
}

void problem_keep(struct problem *kept, const struct problem *problem)
{
    if (kept->kind == PROBLEM_NONE ||
        (problem->kind == PROBLEM_WRONG_BYTE && kept->kind != PROBLEM_WRONG_BYTE))
        *kept = *problem;
}

const char *problem_name(enum problem_kind kind)
{
    static const char *const names[] = { "none",       "connect",   "handshake", "greeting",
                                         "fin",        "reset",     "silence",   "broken",
                                         "wrong_byte", "threshold", "verdict",   "unclear" };
    return names[kind];
}
