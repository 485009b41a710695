/* The table in which each setting is declared, once. */
#pragma once

#include "settings/settings.h"

struct kind;

/* Another key's value, without which a key means nothing. */
struct condition {
    const char *key_name;
    const char *remedy;
    bool (*holds)(const struct listener_settings *);
    const struct condition *before; /* one that must hold first, or NULL */
};

struct key {
    const char *name;
    const struct kind *kind;
    bool is_for_listener;
    size_t offset; /* into struct listener_settings or struct settings */
    size_t size;
    enum protocol protocol;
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

bool key_has_value(const struct key *, const struct listener_settings *);
bool key_fits_protocol(const struct key *, const struct listener_settings *);
const struct condition *key_unmet_condition(const struct key *, const struct listener_settings *);

/* It fits the protocol, and its conditions hold. */
bool key_applies(const struct key *, const struct listener_settings *);
