#include "echod/settings/document.h"

#include "lib/base/macros.h"
#include "lib/base/text.h"

#include <regex.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { HINT_LINE_SIZE = 200, HINT_SIZE = 2 * HINT_LINE_SIZE };

#define KEY "([a-z][a-z0-9_-]*)"
#define BLANKS "[ \t]*"
#define BARE_WORDS "([^][\"=;,(){} \t#][^\"=;,{}#]*)"
#define END BLANKS "([;,}#]|$)"

static const struct {
    const char *pattern;
    const char *hint;
} common_mistakes[] = {
    { "\xe2\x80[\x98-\x9e]", "replace the curly quotes with straight double quotes (\")" },
    { "^\\[[^]\"]*]$", "there are no sections, so remove this line; several listeners go in "
                       "listeners = ( { port = 7; }, { port = 8; } );" },
    { "^;", "start a comment with #" },
    { "[=:,[]" BLANKS "'", "use double quotes (\"), not single ones" },
    { "(^|[ \t{])port" BLANKS "[=:]" BLANKS "[0-9]+([ ,:-]|\xe2\x80[\x91-\x94])+[0-9]",
      "put a range or a list in double quotes: port = \"7, 9000-9010\"; ports with settings of "
      "their own go in listeners = ( { port = 7; }, { port = 8; } );" },
    { "[=:]" BLANKS "[0-9.]+" BLANKS "%", "write the number without the % sign" },
    { "listeners" BLANKS "[=:]" BLANKS "[[{]",
      "use round brackets: listeners = ( { port = 7; }, { port = 8; } );" },
    { "[=:]" BLANKS "[0-9]+[_ ,'][0-9]", NO_SEPARATOR_ADVICE },
    { "[=:]" BLANKS "[0-9]+(\\.[0-9]+)?" BLANKS "[a-z]+" END,
      "write a bare number with no unit; times are in seconds (milliseconds if the key ends in "
      "_ms), sizes in bytes" },
    { "[=:]" BLANKS "[[(]" BLANKS "[0-9a-z:]", "put each item of the list in double quotes" },
    { ";" BLANKS ";", "end a setting with one semicolon" },
    { "^}?" BLANKS "\\{|}" BLANKS "\\{",
      "write the list as listeners = ( { port = 7; }, { port = 8; } ); with commas between" },
};

static bool matches(const char *pattern, const char *text, regmatch_t groups[static 3])
{
    regex_t regex;
    if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE) != 0)
        return false;
    bool found = regexec(&regex, text, 3, groups, 0) == 0;
    regfree(&regex);
    return found;
}

static int length_of(regmatch_t group)
{
    return (int)(group.rm_eo - group.rm_so);
}

/* The first two groups are a key and its value. True if the value lacked its quotes. */
static bool rewrite(char hint[static HINT_SIZE], const char *text,
                    const regmatch_t groups[static 3])
{
    char copy[HINT_LINE_SIZE];
    snprintf(copy, sizeof copy, "%.*s", length_of(groups[2]), text + groups[2].rm_so);
    const char *value = text_trim(copy);
    bool is_bare =
        !matches("^(\".*|true|false|[+-]?[0-9]*\\.?[0-9]+)$", value, (regmatch_t[3]){ 0 });
    const char *quote = is_bare ? "\"" : "";
    snprintf(hint, HINT_SIZE, "%swrite %.*s = %s%s%s;", is_bare ? "text needs double quotes: " : "",
             length_of(groups[1]), text + groups[1].rm_so, quote, value, quote);
    return is_bare;
}

/* libconfig says only "syntax error". This says how to write the line. */
static const char *hint_for_line(char hint[static HINT_SIZE], const char *line)
{
    regmatch_t groups[3];
    for (size_t i = 0; i < COUNT_OF(common_mistakes); i++)
        if (matches(common_mistakes[i].pattern, line, groups))
            return common_mistakes[i].hint;

    if (matches("^" KEY "[ \t]+([^=: \t][^=;#]*)" END, line, groups)) {
        rewrite(hint, line, groups);
        return hint;
    }
    for (; matches(KEY BLANKS "[=:]" BLANKS BARE_WORDS END, line, groups); line += groups[2].rm_eo)
        if (rewrite(hint, line, groups))
            return hint;
    return "write each setting as key = value; with text in double quotes, and check the line "
           "before";
}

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
                       : fail_to_read(error, "%s: cannot read the settings file", path);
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
