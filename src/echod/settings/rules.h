/* What must hold between keys and between listeners, and the defaults that follow from that. */
#pragma once

#include "echod/settings/keys.h"

void rules_apply(struct settings *, struct error *);

/* For a key from the command line. Fails if it has no effect on this listener. */
bool rules_check_applies(const struct key *, const struct listener_settings *, struct error *);

/* Fails if the listener's versions leave none for DTLS. */
bool rules_check_dtls(const struct listener_settings *, struct error *);

/* After TLS or DTLS could not be set up for this protocol: if only the other protocol's key turned
 * it on, adds the line that turns it off. */
void rules_advise_clear_text(const struct listener_settings *, enum protocol half, struct error *);

/* Logs what is valid but probably a mistake. Call it once the log has its level and format. */
void rules_log_warnings(const struct settings *);

/* Warns of each top-level key that no entry of `listeners` uses. */
void rules_log_unused_keys(const struct settings *);
