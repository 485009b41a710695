/* Gives each listener of a roster its sockets. */
#pragma once

#include "service/roster.h"

bool binder_bind(struct roster *, struct error *);
