#include "echoprobe/cli/expectations.h"

#include "lib/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* fnmatch would take an unclosed bracket for itself, and so match nothing that was meant. */
bool expectations_check_pattern(const char *pattern, struct error *error)
{
    const char *remedy = *pattern ? NULL : "give a pattern such as 'eu-*'";
    for (const char *at = pattern; !remedy && *at; at++) {
        if (*at == '[' && !(at[1] && strchr(at + 2, ']')))
            remedy = "close the [, or write \\[ for the character";
        else if (*at == '\\' && !*++at)
            remedy = "a backslash needs a character after it";
    }
    return !remedy || fail(error, "--expect-greeting is \"%.80s\"; %s", pattern, remedy);
}

/* NULL, or the remedy. The percent of an item without one is UNSET. */
static const char *read_share(struct expected_share *share, char *item)
{
    char *equals = strrchr(item, '=');
    if (equals)
        *equals = '\0';
    *share = (struct expected_share){ text_trim(item), UNSET };
    if (!*share->instance || strpbrk(share->instance, " \t;="))
        return "name each instance by the first word of its greeting, with commas between";
    if (!equals)
        return NULL;
    const char *number = text_trim(equals + 1);
    char *end;
    share->percent = strtod(number, &end);
    bool is_number = end > number && end == number + strspn(number, "0123456789.");
    return is_number && (!*end || strcmp(end, "%") == 0) ? NULL : "give each share as a percentage";
}

static const char *check_together(struct expected_shares *shares)
{
    struct expected_share *end = shares->items + shares->count;
    bool are_equal = shares->items[0].percent < 0;
    double sum = 0;
    for (struct expected_share *each = shares->items; each < end; each++) {
        if ((each->percent < 0) != are_equal)
            return "give a share to every instance, or to none";
        for (const struct expected_share *other = shares->items; other < each; other++)
            if (strcmp(other->instance, each->instance) == 0)
                return "name each instance once";
        if (are_equal)
            each->percent = 100.0 / (double)shares->count;
        sum += each->percent;
    }
    /* Three times 33 will do. */
    return fabs(sum - 100) <= 1 ? NULL : "the shares must add up to 100";
}

bool expectations_read_shares(struct expected_shares *shares, const char *text, struct error *error)
{
    shares->names = strdup(text);
    shares->items = calloc(strlen(text) + 1, sizeof *shares->items);
    if (!shares->names || !shares->items)
        return fail_memory(error);
    const char *remedy = NULL;
    for (char *rest = shares->names, *item; !remedy && (item = strsep(&rest, ","));)
        remedy = read_share(&shares->items[shares->count++], item);
    if (!remedy)
        remedy = check_together(shares);
    return !remedy || fail(error, "--expect-share is \"%.200s\"; %s", text, remedy);
}
