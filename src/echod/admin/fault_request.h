/* The requests of --inject, --heal and --drop on the control socket:
 *
 *     inject FORMAT TARGET KEY=VALUE...
 *     heal FORMAT TARGET
 *     drop FORMAT TARGET [MANNER]
 *
 * FORMAT is "text" or "json". Each word is percent-encoded, since a value may hold any byte. */
#pragma once

#include "echod/client/client_list.h"

struct fault_request {
    struct fault_order order; /* with its verb, patch and manner */
    const char *command;
    bool as_json;
    const char *target;
    char **words; /* all of them, ended by NULL */
};

/* On a zeroed request. fault_request_clear is needed either way. */
bool fault_request_read(struct fault_request *, const char *line, struct error *);
void fault_request_clear(struct fault_request *);
