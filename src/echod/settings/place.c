#include "echod/settings/place.h"

#include "echod/settings/keys.h"

const char *settings_place(char place[static PLACE_SIZE], const struct listener_settings *listener,
                           const char *key_name)
{
    const char *path = listener->owner->path;
    const struct origin *origin = key_origin(key_find(key_name), listener);
    if (origin->source == FROM_DEFAULT)
        origin = &listener->entry;
    if (origin->source == FROM_DEFAULT)
        return path ? path : "default settings";
    return document_place(place, origin->source == FROM_FILE ? path : NULL, origin->line);
}
