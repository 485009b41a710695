/* The stage that echoes each byte as soon as it comes. */
#pragma once

#include "echo/connection.h"

void direct_begin(struct connection *);
bool direct_is_echoing(const struct connection *);
