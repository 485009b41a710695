/* The table in which each setting is declared, once. */
#pragma once

#include "settings/settings.h"

struct kind;

/* Another key's value, without which a key means nothing. */
struct condition {
    const char *key_name;
    const char *remedy;
    bool (*holds)(const struct listener_settings *);
};

struct key {
    const char *name;
    const struct kind *kind;
    bool is_for_listener;
    size_t offset;       /* into struct listener_settings or struct settings */
    const char *initial; /* as a user would write it; NULL: none */
    long min;
    long max; /* for text, its length */
    const char *const *choices;
    const struct condition *needs;
    bool needs_restart;
};

extern const struct key keys[];
extern const size_t key_count;

/* Letter case does not matter, and - is the same as _. */
bool key_names_match(const char *a, const char *b);
const struct key *key_find(const char *name);
const char *key_nearest_name(const char *name);

/* Where a key's value lies. A process key's is reached through the listener's owner. */
void *key_value(const struct key *, const struct listener_settings *);
const struct origin *key_origin(const struct key *, const struct listener_settings *);

bool key_applies(const struct key *, const struct listener_settings *);
