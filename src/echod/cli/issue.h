/* echod --issue: a client's certificate from the test authority. */
#pragma once

#include "echod/settings/load.h"

bool issue_check_name(const char *name, struct error *);

/* Writes NAME.pem, NAME.key and ca.pem into the working directory. Returns the exit status. */
int issue_client_certificate(const struct settings_source *, const char *name, struct error *);
