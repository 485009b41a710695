/* Gives settings text to libconfig, and explains what it refuses. */
#pragma once

#include "echod/settings/document.h"

#include <libconfig.h>

/* Fills an initialised tree. */
bool parse_document(const struct document *, config_t *);
