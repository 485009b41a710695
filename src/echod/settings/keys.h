/* The table in which each setting is declared, once, and what can be told from it. */
#pragma once

#include "echod/settings/document.h"
#include "echod/settings/key.h"
#include "echod/settings/settings.h"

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

/* NULL: no key is near. */
const char *suggest_key(const char *name);

/* Fails for each key that has changed but needs a restart. */
bool settings_check_reload(const struct settings *running, const struct settings *wanted,
                           struct error *);

/* Whether one TLS context can serve both listeners. */
bool settings_tls_equal(const struct listener_settings *, const struct listener_settings *);

/* Where a key got its value: FILE:LINE or "command line". For a process key, pass &top. */
const char *settings_place(char place[static PLACE_SIZE], const struct listener_settings *,
                           const char *key_name);

/* Valid until the end of the enclosing block. */
#define PLACE_OF(listener, key_name) settings_place((char[PLACE_SIZE]){ 0 }, listener, key_name)
