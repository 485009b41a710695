#include "settings/settings.h"

#include "settings/document.h"
#include "settings/kinds.h"

#include <stdlib.h>
#include <string.h>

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
        if (!key->needs_restart)
            continue;
        const char *before = show_value((char[VALUE_SIZE]){ 0 }, key, running);
        const char *after = show_value((char[VALUE_SIZE]){ 0 }, key, wanted);
        if (!before || !after)
            return fail_memory(error);
        if (strcmp(before, after) != 0)
            can_reload = fail(error, "%s: %s changed from %s to %s, which needs a restart",
                              PLACE_OF(&wanted->top, key->name), key->name, before, after);
    }
    return can_reload;
}

static void print_keys(const struct listener_settings *listener, bool for_listener,
                       const char *indent, FILE *file)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (key->is_for_listener != for_listener || !key_applies(key, listener) ||
            !key_has_value(key, listener))
            continue;
        fprintf(file, "%s%s = ", indent, key->name);
        key->kind->write(key, key_value(key, listener), file);
        fputs(";\n", file);
    }
}

void settings_print(const struct settings *settings, FILE *file)
{
    print_keys(&settings->top, false, "", file);
    if (settings->listeners == &settings->top) {
        print_keys(&settings->top, true, "", file);
        return;
    }
    fputs("listeners = (\n", file);
    for (size_t i = 0; i < settings->listener_count; i++) {
        fputs("  {\n", file);
        print_keys(&settings->listeners[i], true, "    ", file);
        fputs(i + 1 < settings->listener_count ? "  },\n" : "  }\n", file);
    }
    fputs(");\n", file);
}
