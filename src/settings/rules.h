/* What must hold between keys and between listeners, and the defaults that follow from that. */
#pragma once

#include "settings/settings.h"

void rules_apply(struct settings *, struct error *);

/* Logs what is valid but probably a mistake. Call it once the log has its level and format. */
void rules_log_warnings(const struct settings *);

/* Warns of each top-level key that no entry of `listeners` uses. */
void rules_log_unused_keys(const struct settings *);
