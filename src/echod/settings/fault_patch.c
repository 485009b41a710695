#include "echod/settings/fault_patch.h"

#include "echod/settings/kinds.h"
#include "echod/settings/load.h"
#include "echod/settings/rules.h"

#include <stdlib.h>
#include <string.h>

static bool check_word(const char *word, struct error *error)
{
    char name[81] = "";
    sscanf(word, " %80[^= \t]", name);
    const struct key *key = key_find(name);
    if (!strchr(word, '='))
        return fail(error, "command line: %s has no value; write KEY=VALUE", name);
    /* The reader of settings reports an unknown key. */
    return (key ? key->is_fault : !text_names_match(name, "listeners")) ||
           fail(error,
                "command line: %s cannot be injected, since it is no fault of the traffic; put it "
                "in the settings file, and reload",
                name);
}

struct settings *fault_patch_read(const char *const *words, size_t count, struct error *error)
{
    bool are_faults = true;
    for (size_t i = 0; i < count; i++)
        are_faults &= check_word(words[i], error);
    const struct settings_source source = { .overrides = words, .override_count = count };
    return are_faults ? settings_read(&source, error) : NULL;
}

static bool is_in(const struct key *key, const struct settings *patch)
{
    return key->is_fault && key_is_set(key, &patch->top);
}

bool fault_patch_sets(const struct settings *patch, const char *key_name)
{
    return is_in(key_find(key_name), patch);
}

bool fault_patch_apply(const struct settings *patch, enum protocol protocol,
                       struct fault_settings *faults)
{
    bool has_fitted = false;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!is_in(key, patch) || !protocols_meet(key->protocol, protocol))
            continue;
        size_t offset = key->offset - offsetof(struct listener_settings, faults);
        memcpy((char *)faults + offset, key_value(key, &patch->top), key->size);
        has_fitted = true;
    }
    return has_fitted;
}

bool fault_patch_check(const struct settings *patch, const struct listener_settings *listeners,
                       size_t count, struct error *error)
{
    bool is_good = true;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const struct listener_settings *best = listeners;
        for (size_t i = 0; is_in(key, patch) && i < count && !key_applies(key, best); i++)
            if (key_fits_protocol(key, &listeners[i]))
                best = &listeners[i];
        is_good &= !is_in(key, patch) || rules_check_applies(key, best, error);
    }
    return is_good;
}

char *fault_patch_describe(const struct listener_settings *patched,
                           const struct listener_settings *original)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        return NULL;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        if (!key->is_fault ||
            (original ? key_values_equal(key, patched, original) : !key_is_set(key, patched)))
            continue;
        fprintf(file, "%s%s=", ftell(file) > 0 ? " " : "", key->name);
        if (!key_has_value(key, patched))
            fputs("none", file);
        else if (key->choices)
            fputs(key->choices[*(const int *)key_value(key, patched)], file);
        else
            key->kind->write(key, key_value(key, patched), file);
    }
    fclose(file);
    return text;
}
