#include "service/naming.h"

#include <stdlib.h>
#include <string.h>

static bool is_name_shared(struct profile *const *profiles, size_t count,
                           const struct profile *profile)
{
    for (size_t i = 0; i < count; i++)
        if (profiles[i] != profile && strcmp(profiles[i]->name, profile->name) == 0)
            return true;
    return false;
}

static void name_listener(struct profile *profile, bool with_address)
{
    const struct listener_settings *settings = profile->settings;
    if (settings->name && !profile->is_passed_port)
        snprintf(profile->name, sizeof profile->name, "%s", settings->name);
    else
        snprintf(profile->name, sizeof profile->name, "%s-%hu%s%s",
                 protocol_names[profile->protocol], profile->port, with_address ? "-" : "",
                 with_address ? settings->address.text : "");
}

bool naming_assign(struct profile *const *profiles, size_t count, struct error *error)
{
    bool *needs_address = calloc(count, sizeof *needs_address);
    if (!needs_address)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        name_listener(profiles[i], false);
    for (size_t i = 0; i < count; i++)
        needs_address[i] = is_name_shared(profiles, count, profiles[i]);
    for (size_t i = 0; i < count; i++)
        name_listener(profiles[i], needs_address[i]);

    bool are_unique = true;
    for (size_t i = 0; i < count && are_unique; i++) {
        const struct profile *profile = profiles[i];
        if (needs_address[i] && is_name_shared(profiles, count, profile))
            are_unique = fail(error, "%s: two listeners have the name \"%s\"; change one",
                              PLACE_OF(profile->settings, "name"), profile->name);
    }
    free(needs_address);
    return are_unique;
}
