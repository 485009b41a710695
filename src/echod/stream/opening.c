#include "echod/stream/opening.h"

#include "echod/stream/serving.h"
#include "echod/stream/steps/step.h"

#include <stdlib.h>

/* These are defined in steps/. */
extern const struct step proxy_step, handshake_step, greeting_step, local_step;

static const struct step *const steps[] = { &proxy_step, &handshake_step, &greeting_step,
                                            &local_step };

enum { STEP_COUNT = COUNT_OF(steps) };

static void leave_step(struct connection *connection, const struct step *step)
{
    if (step->on_leave)
        step->on_leave(connection);
    free(connection->step_state);
    connection->step_state = NULL;
}

size_t opening_push(struct connection *connection, const char *bytes, size_t size)
{
    size_t used = 0;
    for (; connection->step < STEP_COUNT; connection->step++) {
        const struct step *step = steps[connection->step];
        if (!step->applies(connection_settings(connection)))
            continue;
        const struct step_result result = step->on_input(connection, bytes + used, size - used);
        used += result.used;
        if (result.verdict != STEP_DONE || connection->state != STATE_OPENING)
            return used;
        leave_step(connection, step);
    }
    opening_leave(connection);
    serving_begin(connection);
    return used;
}

bool opening_is_costly(const struct connection *connection)
{
    for (size_t i = connection->step; i < STEP_COUNT; i++)
        if (steps[i]->is_costly && steps[i]->applies(connection_settings(connection)))
            return true;
    return false;
}

void opening_leave(struct connection *connection)
{
    if (connection->step < STEP_COUNT)
        leave_step(connection, steps[connection->step]);
    connection->step = STEP_COUNT;
    free(connection->proxy_facts);
    connection->proxy_facts = NULL;
}

void opening_skip(struct connection *connection)
{
    connection->step = STEP_COUNT;
    connection_start_serving(connection);
}
