/* A boss accepts connections on every listener, and hands them to the workers. */
#pragma once

#include "loop/group.h"
#include "service/roster.h"

/* Its shared state is a struct service. */
extern const struct loop_role boss_role;

/* Returns once every boss has let go of the roster before. */
void bosses_follow(struct group *, struct roster *);
