/* Compares two sets of settings, by the table of keys. */
#pragma once

#include "echod/settings/settings.h"

/* Fails for each key that has changed but needs a restart. */
bool settings_check_reload(const struct settings *running, const struct settings *wanted,
                           struct error *);

/* Whether one TLS context can serve both listeners. */
bool settings_tls_equal(const struct listener_settings *, const struct listener_settings *);
