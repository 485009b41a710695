#include "lib/base/error.h"

#include "lib/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char left_out[] = "more problems follow; mend these first\n";

/* `line` ends in its only newline. */
static bool has_line(const struct error *error, const char *line)
{
    for (const char *each = error->text; *each; each = strchr(each, '\n') + 1)
        if (strncmp(each, line, strlen(line)) == 0)
            return true;
    return false;
}

static void append(struct error *error, const char *line)
{
    error->length = (size_t)(stpcpy(error->text + error->length, line) - error->text);
}

static void add_line(struct error *error, const char *line)
{
    /* Listeners that inherit one bad setting would each report it. */
    if (has_line(error, line))
        return;
    error->count++;
    if (error->is_full)
        return;
    error->is_full = error->length + strlen(line) + sizeof left_out > sizeof error->text;
    append(error, error->is_full ? left_out : line);
}

bool error_is_shortage(int cause)
{
    return cause == ENOMEM || cause == ENOBUFS || cause == EMFILE || cause == ENFILE;
}

/* Makes one line of the text, in which each character that cannot be seen is named. */
static void make_visible(char line[static ERROR_LINE_SIZE], const char *text)
{
    const char *limit = line + ERROR_LINE_SIZE - sizeof "\n";
    while (*text) {
        char shown[sizeof "<U+E0000>"] = { (char)(*text == '\t' ? ' ' : *text) };
        unsigned long code;
        size_t size = text_match_invisible(text, &code);
        if (size > 0)
            snprintf(shown, sizeof shown, "<U+%04lX>", code & 0xfffff);
        if (strlen(shown) > (size_t)(limit - line))
            break;
        line = stpcpy(line, shown);
        text += size > 0 ? size : 1;
    }
    memcpy(line, "\n", 2);
}

bool fail(struct error *error, const char *format, ...)
{
    char text[ERROR_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char line[ERROR_LINE_SIZE];
    make_visible(line, text);
    add_line(error, line);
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

bool fail_to_read(struct error *error, const char *format, ...)
{
    static const char remedy[] =
        "let the user that runs echod read it; for the systemd service and "
        "a secret, see EXAMPLES in echod.conf(5)";
    va_list arguments;
    va_start(arguments, format);
    add_errno(error, errno == EACCES ? remedy : NULL, format, arguments);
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
