/* What must hold between keys, and between listeners. */
#pragma once

#include "settings/settings.h"

void rules_check(struct settings *, struct error *);
