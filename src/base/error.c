#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char left_out[] = "more problems follow; mend these first\n";

static bool is_repeated(const struct error *error, const char *line)
{
    const char *found = strstr(error->text, line);
    return found && (found == error->text || found[-1] == '\n');
}

static void append(struct error *error, const char *line)
{
    /* Listeners that inherit one bad setting would each report it. */
    if (is_repeated(error, line))
        return;
    memcpy(error->text + error->length, line, strlen(line) + 1);
    error->length += strlen(line);
}

bool error_is_shortage(int cause)
{
    return cause == ENOMEM || cause == ENOBUFS || cause == EMFILE || cause == ENFILE;
}

bool fail(struct error *error, const char *format, ...)
{
    char line[ERROR_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);

    char *end = line;
    for (; *end; end++)
        if ((unsigned char)*end < ' ' || *end == '\x7f')
            *end = *end == '\t' ? ' ' : '?';
    memcpy(end, "\n", 2);

    bool fits = error->length + sizeof line + sizeof left_out < sizeof error->text;
    append(error, fits ? line : left_out);
    error->count++;
    return false;
}

PRINTF_LIKE(3, 0)
static void add_errno(struct error *error, const char *remedy, const char *format,
                      va_list arguments)
{
    int cause = errno;
    char what[ERROR_LINE_SIZE];
    vsnprintf(what, sizeof what, format, arguments);

    error->out_of_resources |= error_is_shortage(cause);
    errno = cause;
    if (remedy && !error_is_shortage(cause))
        fail(error, "%s: %m; %s", what, remedy);
    else
        fail(error, "%s: %m", what);
}

bool fail_errno(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_errno(error, NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_with_remedy(struct error *error, const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_errno(error, remedy, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_memory(struct error *error)
{
    error->out_of_resources = true;
    return fail(error, "out of memory");
}

bool fail_at(struct error *error, const char *place, const struct error *cause)
{
    error->out_of_resources |= cause->out_of_resources;
    for (const char *line = cause->text; *line; line += strcspn(line, "\n") + 1)
        fail(error, "%s: %.*s", place, (int)strcspn(line, "\n"), line);
    return false;
}
