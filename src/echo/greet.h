/* Fills the listener's greeting with the facts of one connection, and sends it. */
#pragma once

#include "echo/connection.h"

void greet(struct connection *);
