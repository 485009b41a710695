#include "echoprobe/engine/blocking.h"

#include <errno.h>
#include <sys/param.h>

bool waiter_poll(struct waiter *waiter, struct pollfd *fds, size_t count, nanos until,
                 struct problem *problem)
{
    nanos left = until - waiter_now(waiter);
    const struct timespec span = { .tv_nsec = (long)MAX(0, MIN(left, AWAKE_TICK)) };
    if (ppoll(fds, count, &span, NULL) < 0 && errno != EINTR)
        return problem_set_own(problem);
    return !*waiter->run->is_interrupted ||
           problem_set(problem, PROBLEM_UNCLEAR, "interrupted before it had an answer");
}

bool waiter_open(struct waiter *waiter, struct link *link, int buffer_size, struct problem *problem)
{
    struct target *target = waiter->run->target;
    *link = (struct link){
        .target = target, .clock = &waiter->clock, .port = target->port, .buffer_size = buffer_size
    };
    enum link_need need = link_begin(link, problem);
    while (need == LINK_NEEDS_READ || need == LINK_NEEDS_WRITE) {
        struct pollfd wanted = { link->fd, need == LINK_NEEDS_READ ? POLLIN : POLLOUT, 0 };
        nanos wake_at = link_wake_at(link);
        if (!waiter_poll(waiter, &wanted, 1, wake_at, problem))
            return false;
        if (wanted.revents)
            need = link_continue(link, problem);
        else if (waiter_now(waiter) >= wake_at)
            need = link_on_timer(link, problem);
    }
    return need == LINK_READY;
}

ssize_t waiter_read(struct waiter *waiter, struct link *link, nanos until, struct problem *problem)
{
    for (;;) {
        bool is_last_look = waiter_now(waiter) >= until;
        ssize_t size = link_read(link, waiter->buffer, sizeof waiter->buffer, problem);
        if (size != LINK_AGAIN || is_last_look)
            return size;
        if (!waiter_poll(waiter, &(struct pollfd){ link->fd, POLLIN, 0 }, 1, until, problem))
            return LINK_ENDED;
    }
}
