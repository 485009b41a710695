/* The table in which each setting is declared, once. */
#pragma once

#include "echod/settings/key.h"

extern const struct key keys[];
extern const size_t key_count;

const struct key *key_find(const char *name);

/* Where a key's value lies. A process key's is reached through the listener's owner. */
void *key_value(const struct key *, const struct listener_settings *);
const struct origin *key_origin(const struct key *, const struct listener_settings *);

/* Whether the user set the key, at this level or a wider one. */
bool key_is_set(const struct key *, const struct listener_settings *);

/* Whether the user set the key at this level, so that it is neither a default nor inherited. */
bool key_is_written(const struct key *, const struct listener_settings *);

bool key_has_value(const struct key *, const struct listener_settings *);
bool key_values_equal(const struct key *, const struct listener_settings *,
                      const struct listener_settings *);
bool key_fits_protocol(const struct key *, const struct listener_settings *);
const struct condition *key_unmet_condition(const struct key *, const struct listener_settings *);

/* It fits the protocol, and its conditions hold. */
bool key_applies(const struct key *, const struct listener_settings *);
