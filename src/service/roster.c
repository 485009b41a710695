#include "service/roster.h"

#include <stdlib.h>
#include <string.h>

struct roster *roster_new(struct settings *settings, struct self_signed *self_signed,
                          struct error *error)
{
    struct roster *roster = calloc(1, sizeof *roster);
    if (roster)
        roster->profiles = calloc(settings->listener_count, sizeof(struct profile *));
    if (!roster || !roster->profiles) {
        free(roster);
        fail_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < settings->listener_count; i++) {
        struct profile *profile = profile_new(&settings->listeners[i], self_signed,
                                              roster->profiles, roster->profile_count, error);
        if (profile)
            roster->profiles[roster->profile_count++] = profile;
    }
    if (roster->profile_count == settings->listener_count)
        return roster;
    roster_free(roster);
    return NULL;
}

void roster_free(struct roster *roster)
{
    if (!roster)
        return;
    roster_truncate(roster, 0);
    for (size_t i = 0; i < roster->profile_count; i++)
        profile_release(roster->profiles[i]);
    free(roster->profiles);
    free(roster->entries);
    free(roster);
}

bool roster_add(struct roster *roster, struct endpoint *endpoint, struct profile *profile)
{
    struct roster_entry *entries =
        reallocarray(roster->entries, roster->entry_count + 1, sizeof *entries);
    if (entries)
        roster->entries = entries;
    struct watch *watches = calloc((size_t)profile->settings->owner->boss_threads, sizeof *watches);
    if (!entries || !watches) {
        free(watches);
        endpoint_release(endpoint);
        return false;
    }
    entries[roster->entry_count++] = (struct roster_entry){ endpoint, profile, watches };
    return true;
}

void roster_truncate(struct roster *roster, size_t count)
{
    while (roster->entry_count > count) {
        struct roster_entry *entry = &roster->entries[--roster->entry_count];
        endpoint_release(entry->endpoint);
        free(entry->watches);
    }
}

static bool is_name_shared(const struct roster *roster, const struct profile *profile)
{
    for (size_t i = 0; i < roster->profile_count; i++)
        if (roster->profiles[i] != profile && strcmp(roster->profiles[i]->name, profile->name) == 0)
            return true;
    return false;
}

static void name_listener(struct profile *profile, bool with_address)
{
    const struct listener_settings *settings = profile->settings;
    if (settings->name)
        snprintf(profile->name, sizeof profile->name, "%s", settings->name);
    else
        snprintf(profile->name, sizeof profile->name, "tcp-%hu%s%s", profile->port,
                 with_address ? "-" : "", with_address ? settings->address.text : "");
}

bool roster_name_listeners(struct roster *roster, struct error *error)
{
    bool needs_address[LISTENERS_MAX] = { false };
    for (size_t i = 0; i < roster->profile_count; i++)
        name_listener(roster->profiles[i], false);
    for (size_t i = 0; i < roster->profile_count; i++)
        needs_address[i] = is_name_shared(roster, roster->profiles[i]);
    for (size_t i = 0; i < roster->profile_count; i++)
        name_listener(roster->profiles[i], needs_address[i]);

    for (size_t i = 0; i < roster->profile_count; i++) {
        const struct profile *profile = roster->profiles[i];
        if (needs_address[i] && is_name_shared(roster, profile))
            return fail(error, "%s: two listeners have the name \"%s\"; change one",
                        PLACE_OF(profile->settings, "name"), profile->name);
    }
    return true;
}
