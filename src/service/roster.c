#include "service/roster.h"

#include "service/naming.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define UNLISTED_NAME "unlisted"

static struct profile *add_profile(struct roster *roster, const struct listener_settings *settings,
                                   struct self_signed *self_signed, struct error *error)
{
    struct profile **profiles =
        reallocarray(roster->profiles, roster->profile_count + 1, sizeof(struct profile *));
    if (!profiles) {
        fail_memory(error);
        return NULL;
    }
    roster->profiles = profiles;
    struct profile *profile =
        profile_new(settings, self_signed, profiles, roster->profile_count, error);
    if (profile)
        profiles[roster->profile_count++] = profile;
    return profile;
}

struct roster *roster_new(struct settings *settings, struct self_signed *self_signed,
                          struct error *error)
{
    struct roster *roster = malloc(sizeof *roster);
    if (!roster) {
        fail_memory(error);
        return NULL;
    }
    *roster = (struct roster){ .settings = settings_retain(settings), .self_signed = self_signed };
    for (size_t i = 0; i < settings->listener_count; i++)
        add_profile(roster, &settings->listeners[i], self_signed, error);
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
    settings_release(roster->settings);
    free(roster->profiles);
    free(roster->entries);
    free(roster);
}

struct roster_entry *roster_add(struct roster *roster, struct endpoint *endpoint,
                                struct profile *profile)
{
    struct roster_entry *entries =
        reallocarray(roster->entries, roster->entry_count + 1, sizeof *entries);
    if (entries)
        roster->entries = entries;
    struct watch *watches =
        calloc(profile ? (size_t)roster->settings->boss_threads : 1, sizeof *watches);
    if (!entries || !watches) {
        free(watches);
        endpoint_release(endpoint);
        return NULL;
    }
    struct roster_entry *entry = &entries[roster->entry_count++];
    *entry = (struct roster_entry){ .endpoint = endpoint, .profile = profile, .watches = watches };
    if (profile && profile->settings->port == 0 && !profile->is_passed_port) {
        const char *name = profile->settings->name;
        entry->has_any_port = true;
        snprintf(entry->given_name, sizeof entry->given_name, "%s", name ? name : "");
    }
    return entry;
}

struct profile *roster_add_passed_port(struct roster *roster, const struct endpoint *endpoint,
                                       struct error *error)
{
    struct self_signed *for_tls = endpoint->protocol == PROTOCOL_TCP ? roster->self_signed : NULL;
    struct profile *profile = add_profile(roster, &roster->settings->top, for_tls, error);
    if (profile) {
        profile->protocol = endpoint->protocol;
        profile->port = endpoint->address.port;
        profile->is_passed_port = true;
    }
    return profile;
}

struct profile *roster_unlisted(struct roster *roster, struct ledger *ledger)
{
    struct profile *profile = roster_find_by_name(roster, UNLISTED_NAME);
    if (profile)
        return profile;
    profile = add_profile(roster, &roster->settings->top, NULL, &(struct error){ 0 });
    if (!profile)
        return NULL;
    profile->counters = ledger_use(ledger, UNLISTED_NAME);
    if (!profile->counters) {
        profile_release(roster->profiles[--roster->profile_count]);
        return NULL;
    }
    snprintf(profile->name, sizeof profile->name, UNLISTED_NAME);
    return profile;
}

struct profile *roster_find_by_name(const struct roster *roster, const char *name)
{
    for (size_t i = 0; i < roster->profile_count; i++)
        if (strcmp(roster->profiles[i]->name, name) == 0)
            return roster->profiles[i];
    return NULL;
}

struct profile *roster_find_by_socket(const struct roster *roster, int fd)
{
    struct address local;
    if (!address_of_socket(&local, fd))
        return NULL;
    for (size_t i = 0; i < roster->entry_count; i++) {
        const struct endpoint *endpoint = roster->entries[i].endpoint;
        if (endpoint->protocol == PROTOCOL_TCP && endpoint->address.port == local.port &&
            address_covers(&endpoint->address, &local))
            return roster->entries[i].profile;
    }
    return NULL;
}

void roster_truncate(struct roster *roster, size_t count)
{
    while (roster->entry_count > count) {
        struct roster_entry *entry = &roster->entries[--roster->entry_count];
        endpoint_release(entry->endpoint);
        free(entry->watches);
    }
}

void watch_assign(struct watch *watch, const struct roster_entry *entry, struct event_base *base,
                  event_callback_fn callback, void *watcher)
{
    *watch = (struct watch){ .watcher = watcher, .entry = entry };
    event_assign(&watch->event, base, entry->endpoint->fd, EV_READ | EV_PERSIST, callback, watch);
}

bool roster_finish(struct roster *roster, struct ledger *ledger, struct error *error)
{
    for (size_t i = 0; i < roster->entry_count; i++) {
        const struct endpoint *endpoint = roster->entries[i].endpoint;
        if (endpoint->protocol == PROTOCOL_UDP) {
            roster->has_udp = true;
            setbit(roster->udp_ports, endpoint->address.port);
        }
    }
    if (!naming_assign(roster->profiles, roster->profile_count, error))
        return false;
    ledger_prune(ledger);
    for (size_t i = 0; i < roster->profile_count; i++) {
        roster->profiles[i]->counters = ledger_use(ledger, roster->profiles[i]->name);
        if (!roster->profiles[i]->counters)
            return fail_memory(error);
    }
    return true;
}

bool roster_has_udp_port(const struct roster *roster, uint16_t port)
{
    return isset(roster->udp_ports, port);
}
