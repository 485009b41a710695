/* A boss accepts connections on every listener, and hands them to the workers. */
#pragma once

#include "echod/listener/listener_set.h"
#include "lib/loop/loop.h"

/* Its shared state is a struct server. */
extern const struct loop_role boss_role;

/* On a boss's thread, with its state: switches from the previous listener set to this one. */
void boss_follow(void *state, const struct listener_set *);
