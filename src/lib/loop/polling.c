#include "lib/loop/polling.h"

struct event_base *polling_base_new(bool has_precise_timers)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                      (has_precise_timers ? EVENT_BASE_FLAG_PRECISE_TIMER : 0));
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool keeps_polling(struct polling *polling, uint64_t work)
{
    if (polling->span == 0)
        return false;
    nanos now = clock_now();
    if (work != polling->work_seen)
        polling->until = now + polling->span;
    polling->work_seen = work;
    return now < polling->until;
}

bool polling_turn(struct polling *polling, struct event_base *base, uint64_t work)
{
    int flags = EVLOOP_ONCE | (keeps_polling(polling, work) ? EVLOOP_NONBLOCK : 0);
    return event_base_loop(base, flags) == 0;
}
