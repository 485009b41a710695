#include "base/flags.h"

#include <string.h>

bool flags_check_dashes(const char *word, const struct option *known, const char *prefix,
                        struct error *error)
{
    if (*word++ != '-')
        return true;
    size_t length = strcspn(word, "=");
    for (; known->name; known++)
        if (strlen(known->name) == length && strncmp(known->name, word, length) == 0)
            return fail(error, "%s-%s needs two dashes; write --%s", prefix, known->name,
                        known->name);
    return true;
}
