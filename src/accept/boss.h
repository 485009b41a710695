/* A boss accepts connections on every listener, and hands them to the workers. */
#pragma once

#include "listener/listener_set.h"
#include "loop/group.h"

/* Its shared state is a struct server. */
extern const struct loop_role boss_role;

/* Returns once every boss has let go of the listener set before. */
void bosses_follow(struct group *, struct listener_set *);
