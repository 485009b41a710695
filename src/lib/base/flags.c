#include "lib/base/flags.h"

#include <string.h>

bool flags_check_dashes(const char *word, const struct option *known, const char *prefix,
                        struct error *error)
{
    if (*word++ != '-')
        return true;
    /* Two letters of a longer name are more likely a short flag and its value. */
    size_t length = strcspn(word, "=");
    for (; known->name; known++)
        if ((length > 2 || length == strlen(known->name)) &&
            strncmp(known->name, word, length) == 0)
            return fail(error, "%s-%.*s needs two dashes; write --%.*s", prefix, (int)length, word,
                        (int)length, word);
    return true;
}
