/* What --status and --clients print. Text and JSON come from the same fields, so they agree. */
#pragma once

#include "echod/admin/control.h"
#include "echod/client/server.h"

/* A line for each listening socket or range of ports, with the fields that --status has. */
void status_log_listeners(const struct listener_set *);

void status_answer(const struct server *, const struct listener_set *http, struct caller *,
                   bool as_json);

/* Answers once each worker has listed its clients. `waiting` counts the callers meanwhile. */
void status_list_clients(const struct server *, unsigned *waiting, struct caller *, bool as_json);
