#include "echod/settings/print.h"

#include "echod/settings/keys.h"
#include "echod/settings/kinds.h"

static void print_keys(const struct listener_settings *listener, bool for_listener,
                       const char *indent, FILE *file)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (key->is_for_listener != for_listener || !key_applies(key, listener) ||
            !key_has_value(key, listener))
            continue;
        /* Beyond its own protocol, the key can only matter to a socket that systemd passes. */
        if (key->covers_listener && !protocols_meet(key->protocol, listener->protocol) &&
            listener != &listener->owner->top)
            continue;
        bool is_comment = key->differs_if_written && key->differs_if_written(listener) &&
                          !key_is_set(key, listener) &&
                          key_values_equal(key, listener, &listener->owner->defaults);
        fprintf(file, "%s%s%s = ", indent, is_comment ? "#" : "", key->name);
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
