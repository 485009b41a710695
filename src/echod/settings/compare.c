#include "echod/settings/compare.h"

#include "echod/settings/keys.h"
#include "echod/settings/kinds.h"
#include "echod/settings/place.h"

enum { VALUE_SIZE = 512 };

/* NULL without memory. */
static const char *show_value(char text[static VALUE_SIZE], const struct key *key,
                              const struct settings *settings)
{
    if (!key_has_value(key, &settings->top))
        return "none";
    FILE *file = fmemopen(text, VALUE_SIZE, "w");
    if (!file)
        return NULL;
    key->kind->write(key, key_value(key, &settings->top), file);
    fclose(file);
    return text;
}

bool settings_check_reload(const struct settings *running, const struct settings *wanted,
                           struct error *error)
{
    bool can_reload = true;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!key->needs_restart || key_values_equal(key, &running->top, &wanted->top))
            continue;
        const char *before = show_value((char[VALUE_SIZE]){ 0 }, key, running);
        const char *after = show_value((char[VALUE_SIZE]){ 0 }, key, wanted);
        if (!before || !after)
            return fail_memory(error);
        can_reload = fail(error, "%s: %s changed from %s to %s, which needs a restart",
                          PLACE_OF(&wanted->top, key->name), key->name, before, after);
    }
    return can_reload;
}

bool settings_tls_equal(const struct listener_settings *a, const struct listener_settings *b)
{
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (key->shapes_tls_context && !key_values_equal(key, a, b))
            return false;
    return true;
}
