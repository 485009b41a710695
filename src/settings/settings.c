#include "settings/settings.h"

#include <stdlib.h>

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
