/* What must hold between keys and between listeners, and the defaults that follow from that. */
#pragma once

#include "settings/settings.h"

void rules_apply(struct settings *, struct error *);
