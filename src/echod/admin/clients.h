/* echod --clients: a row for each open connection, in the order of their ids. */
#pragma once

#include "echod/process/state.h"

/* Answers later, since a task of its own asks the workers. */
void clients_answer(struct daemon *, struct caller *, bool as_json);
