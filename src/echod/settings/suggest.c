#include "echod/settings/suggest.h"

#include "echod/settings/keys.h"

#include <string.h>
#include <sys/param.h>

static bool has_swapped_pair(const char *typed, const char *known)
{
    for (; *typed && text_fold(*typed) == *known; typed++)
        known++;
    return *typed && *known && text_fold(typed[0]) == known[1] && text_fold(typed[1]) == known[0] &&
           text_names_match(typed + 2, known + 2);
}

/* Levenshtein's distance, weighted in favour of a name that was cut short or added to. */
static int distance(const char *typed, const char *known)
{
    enum { COMPARED = 40, STEM = 5 };
    if (has_swapped_pair(typed, known))
        return 1;
    size_t length = strnlen(typed, COMPARED);
    int row[COMPARED + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = (int)i;
    for (const char *letter = known; *letter; letter++) {
        int diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            int replaced = diagonal + (text_fold(typed[i - 1]) != *letter);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i - 1], row[i]) + 1);
        }
    }
    if (strcasestr(known, typed))
        return (row[length] + 1) / 2;
    if (strncasecmp(known, typed, STEM) == 0)
        return row[length];
    return (strcasestr(typed, known) ? 2 : 3) * row[length];
}

/* One slip in three letters, or a name that was cut short or added to. */
static bool is_near(const char *typed, const char *known)
{
    size_t length = strlen(typed);
    return (size_t)distance(typed, known) <= MAX(length, 3) ||
           (length >= 3 && strcasestr(known, typed));
}

const char *suggest_key(const char *name)
{
    /* What other daemons call the same thing. */
    static const char *const synonyms[][2] = {
        { "bind", "address" },           { "host", "address" },  { "ip", "address" },
        { "threads", "worker_threads" }, { "tls", "ssl" },       { "cert", "ssl_certificate" },
        { "debug", "log_level" },        { "log", "log_level" },
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (text_names_match(synonyms[i][0], name))
            return synonyms[i][1];

    const char *nearest = "listeners";
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (distance(name, key->name) < distance(name, nearest))
            nearest = key->name;
    return is_near(name, nearest) ? nearest : NULL;
}
