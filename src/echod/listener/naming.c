#include "echod/listener/naming.h"

#include "echod/settings/place.h"

#include <stdlib.h>
#include <string.h>

static bool is_name_shared(struct listener *const *listeners, size_t count,
                           const struct listener *listener)
{
    for (size_t i = 0; i < count; i++)
        if (listeners[i] != listener && strcmp(listeners[i]->name, listener->name) == 0)
            return true;
    return false;
}

static void name_listener(struct listener *listener, bool with_address)
{
    const struct listener_settings *settings = listener->settings;
    const struct ports sole = { &(struct port_range){ listener->sole_port, listener->sole_port },
                                1 };
    if (settings->name && !listener->is_passed_port)
        snprintf(listener->name, sizeof listener->name, "%s", settings->name);
    else
        snprintf(listener->name, sizeof listener->name, "%s-%s%s%s",
                 protocol_names[listener->protocol],
                 PORTS_TEXT(listener->sole_port ? &sole : &settings->port), with_address ? "-" : "",
                 with_address ? settings->address.text : "");
}

bool naming_assign(struct listener *const *listeners, size_t count, struct error *error)
{
    bool *needs_address = calloc(count, sizeof *needs_address);
    if (!needs_address)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        name_listener(listeners[i], false);
    for (size_t i = 0; i < count; i++)
        needs_address[i] = is_name_shared(listeners, count, listeners[i]);
    for (size_t i = 0; i < count; i++)
        name_listener(listeners[i], needs_address[i]);

    bool are_unique = true;
    for (size_t i = 0; i < count && are_unique; i++) {
        const struct listener *listener = listeners[i];
        if (needs_address[i] && is_name_shared(listeners, count, listener))
            are_unique = fail(error, "%s: two listeners have the name \"%s\"; change one",
                              PLACE_OF(listener->settings, "name"), listener->name);
    }
    free(needs_address);
    return are_unique;
}
