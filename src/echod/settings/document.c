#include "echod/settings/document.h"

#include "echod/settings/hint.h"
#include "lib/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char *skip_line(const char *text)
{
    text += strcspn(text, "\r\n");
    return text + (strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0');
}

static bool check_bytes(const char *path, const char *text, size_t size, struct error *error)
{
    if (size > DOCUMENT_SIZE_MAX)
        return fail(error, "%s: the file is over the limit of 1 MiB", path);
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        return fail(error, "%s:1: the file is in UTF-16; save it as UTF-8", path);
    if (strlen(text) == size)
        return true;
    unsigned line = 1;
    for (; (text = strchr(text, '\n')); text++)
        line++;
    return fail(error, "%s:%u: the file holds a NUL byte; save it as plain UTF-8 text", path, line);
}

char *document_read_file(const char *path, struct error *error)
{
    char *text = calloc(1, DOCUMENT_SIZE_MAX + 2);
    FILE *file = text ? fopen(path, "re") : NULL;
    size_t size = file ? fread(text, 1, DOCUMENT_SIZE_MAX + 1, file) : 0;
    bool is_good = file && !ferror(file)
                       ? check_bytes(path, text, size, error)
                       : fail_errno(error, "%s: cannot read the settings file", path);
    if (file)
        fclose(file);
    if (is_good)
        return text;
    free(text);
    return NULL;
}

const char *document_place(char place[static PLACE_SIZE], const char *path, unsigned line)
{
    if (!path)
        return "command line";
    snprintf(place, PLACE_SIZE, "%s:%u", path, line);
    return place;
}

bool document_refuse(const struct document *document, unsigned line, const char *remedy)
{
    const char *start = document->text;
    unsigned number = 1;
    for (; number < line && *skip_line(start); number++)
        start = skip_line(start);

    char shown[HINT_LINE_SIZE];
    snprintf(shown, sizeof shown, "%.*s", (int)MIN(strcspn(start, "\r\n"), sizeof shown), start);
    const char *trimmed = text_trim(shown);
    char hint[HINT_SIZE];
    char place[PLACE_SIZE];
    return fail(document->error, "%s: cannot read `%s`; %s",
                document_place(place, document->path, number), trimmed,
                remedy ? remedy : hint_for_line(hint, trimmed));
}
