/* The stage that echoes with the faults that the listener asks for. */
#pragma once

#include "echo/connection.h"

bool shaped_is_wanted(const struct listener_settings *);
void shaped_begin(struct connection *);
