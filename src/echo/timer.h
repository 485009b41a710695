/* A connection's time limits: its stage's deadline, idle_timeout and the drain's quiet period.
 * A connection with none of them has no timer. Failures close the connection. */
#pragma once

#include "echo/connection.h"

/* Leads to the stage's `expired`. NEVER takes the deadline back. Also starts idle_timeout. */
void timer_set_deadline(struct connection *, nanos when);

void timer_begin_drain(struct connection *);

/* Only notes the time; the timer finds out when it fires. */
void timer_note_activity(struct connection *);

void timer_free(struct connection *);
