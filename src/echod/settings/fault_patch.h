/* The KEY=VALUE words of --inject. They are read as -o is, and laid over other fault settings. A
 * patch is a struct settings in which only fault keys are set. */
#pragma once

#include "echod/settings/keys.h"

/* NULL, with the error. Free it with settings_release. */
struct settings *fault_patch_read(const char *const *words, size_t count, struct error *);

bool fault_patch_sets(const struct settings *patch, const char *key_name);

/* Sets the keys that fit the protocol. `close_on` then points into the patch. False: none fits. */
bool fault_patch_apply(const struct settings *patch, enum protocol, struct fault_settings *);

/* Fails for each key of the patch that has no effect on any of these listeners, which have had it
 * applied. */
bool fault_patch_check(const struct settings *patch, const struct listener_settings *listeners,
                       size_t count, struct error *);

/* As KEY=VALUE words: the keys that differ from the original, or with NULL those that are set. The
 * caller frees it. NULL without memory. */
char *fault_patch_describe(const struct listener_settings *patched,
                           const struct listener_settings *original);
