/* Reads the defaults, then the file, then the command line; then each entry of `listeners`. */
#pragma once

#include "echod/settings/settings.h"

struct settings_source {
    const char *path; /* NULL: only the overrides */
    bool may_be_missing;
    const char *const *overrides; /* KEY=VALUE */
    size_t override_count;
};

/* A pipe cannot be read a second time. */
bool settings_source_is_pipe(const struct settings_source *);

/* The file's path from the root. Its last part stays, even if that is a link or cannot be read. */
bool settings_source_locate(const struct settings_source *, char path[static PATH_MAX]);

/* Whether a path from settings_source_locate, perhaps another process's, means the same file. */
bool settings_source_names(const struct settings_source *, const char *path);

/* Reports every problem that it finds. The caller holds one reference to the result. */
struct settings *settings_load(const struct settings_source *, struct error *);

/* As settings_load, but without the rules between keys, for a command that needs only one key. */
struct settings *settings_read(const struct settings_source *, struct error *);

/* For a broken file: the defaults, the overrides, and those lines with `word` that can be read
 * alone. Only the process's own keys are of any use. Reports the problems outside the file. */
struct settings *settings_salvage(const struct settings_source *, const char *word, struct error *);
