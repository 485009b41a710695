#include "echod/settings/hint.h"

#include "lib/base/macros.h"
#include "lib/base/text.h"

#include <regex.h>
#include <stdbool.h>
#include <stdio.h>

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

const char *hint_for_line(char hint[static HINT_SIZE], const char *line)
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
