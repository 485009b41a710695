/* A boss accepts connections on every listener, and hands them to the workers. */
#pragma once

#include "echod/listener/listener_set.h"
#include "lib/loop/loop.h"

/* Its shared state is a struct server. */
extern const struct loop_role boss_role;

/* Returns once every boss has switched from the previous listener set to this one. */
void bosses_follow(struct group *, struct listener_set *);
