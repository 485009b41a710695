#include "echod/settings/settings.h"

#include <stdlib.h>

bool network_list_contains(const struct network_list *list, const struct address *address)
{
    return networks_contain(&list->networks, address) ||
           (list->inherited && networks_contain(&list->inherited->networks, address));
}

bool hosts_cover(const struct hosts *hosts, const struct address *address)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (address_covers(&hosts->addresses[i], address))
            return true;
    return false;
}

struct settings *settings_retain(struct settings *settings)
{
    atomic_fetch_add(&settings->references, 1);
    return settings;
}

void settings_release(struct settings *settings)
{
    if (!settings || atomic_fetch_sub(&settings->references, 1) > 1)
        return;
    arena_clear(&settings->arena);
    free(settings);
}
