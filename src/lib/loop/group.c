#include "lib/loop/group.h"

#include <stdlib.h>
#include <sys/param.h>

struct group {
    unsigned size;
    struct loop *loops[];
};

struct group *group_start(const struct loop_role *role, unsigned size, void *shared, int ended_fd,
                          struct error *error)
{
    struct group *group = calloc(1, sizeof *group + size * sizeof(struct loop *));
    if (!group) {
        fail_memory(error);
        return NULL;
    }
    for (; group->size < size; group->size++) {
        group->loops[group->size] = loop_start(role, group->size, shared, ended_fd, error);
        if (!group->loops[group->size]) {
            group_free(group);
            return NULL;
        }
    }
    return group;
}

void group_free(struct group *group)
{
    if (!group)
        return;
    group_advance(group, PHASE_ABORTING);
    for (unsigned i = 0; i < group->size; i++)
        loop_free(group->loops[i]);
    free(group);
}

struct loop *group_loop(const struct group *group, unsigned index)
{
    return group->loops[index];
}

void group_advance(struct group *group, enum loop_phase phase)
{
    for (unsigned i = 0; i < group->size; i++)
        loop_advance(group->loops[i], phase);
}

void group_call(struct group *group, void (*function)(void *state, void *argument), void *argument)
{
    for (unsigned i = 0; i < group->size; i++)
        loop_call(group->loops[i], function, argument);
}

nanos group_check_pulse(struct group *group)
{
    nanos longest = 0;
    for (unsigned i = 0; i < group->size; i++) {
        nanos stall = loop_check_pulse(group->loops[i]);
        longest = MAX(longest, stall);
    }
    return longest;
}

bool group_has_ended(const struct group *group)
{
    for (unsigned i = 0; i < group->size; i++)
        if (!loop_has_ended(group->loops[i]))
            return false;
    return true;
}

bool group_has_failed(const struct group *group)
{
    for (unsigned i = 0; i < group->size; i++)
        if (loop_has_failed(group->loops[i]))
            return true;
    return false;
}
