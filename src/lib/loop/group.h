/* A group is some loops of one role, which start and stop together. */
#pragma once

#include "lib/loop/loop.h"

struct group;

/* All or nothing: if one loop fails to start, those before it are stopped and joined.
 * Each loop adds one to the eventfd `ended_fd` when it has ended. */
struct group *group_start(const struct loop_role *, unsigned size, void *shared, int ended_fd,
                          struct error *);

/* Aborts the loops that still run, and joins them all. */
void group_free(struct group *);

struct loop *group_loop(const struct group *, unsigned index);
void group_advance(struct group *, enum loop_phase);

/* loop_call, for each loop. */
void group_call(struct group *, void (*function)(void *state, void *argument), void *argument);

/* The longest loop_check_pulse. */
nanos group_check_pulse(struct group *);

/* All loops have ended. */
bool group_has_ended(const struct group *);

/* Any loop has failed. */
bool group_has_failed(const struct group *);
