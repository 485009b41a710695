/* echod --issue: a certificate from the test authority, in the working directory. */
#pragma once

#include "echod/settings/load.h"

struct issue_request {
    const char *name;
    const char *request_path; /* of --csr; NULL: it makes a key */
    bool is_for_server;
};

/* For the command line. */
bool issue_check(const struct issue_request *, struct error *);

/* Returns the exit status. */
int issue_certificate(const struct settings_source *, const struct issue_request *, struct error *);
