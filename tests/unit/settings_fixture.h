/* Loads settings as the daemon does: from a file, echod.conf, and from -o. */
#pragma once

#include "echod/settings/load.h"
#include "echod/settings/settings.h"

#include "testing.h"

#define OVERRIDES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* What the functions below return lasts until the test ends. */
void settings_fixture_use(TCase *tests);

/* These fail the test on the other outcome. The overrides are NULL, or end with NULL. */
const struct settings *loaded(const char *text, const char *const *overrides);
const struct error *refused(const char *text, const char *const *overrides);

const struct settings *loaded_from(const struct settings_source *);
const struct error *refused_from(const struct settings_source *);

const char *printed(const struct settings *);
