#include "service/admission.h"

void admission_set_limits(struct admission *admission, const struct settings *settings,
                          long capacity)
{
    long wanted = settings->max_connections;
    if (wanted > capacity)
        log_warning("descriptor limit is too low for max_connections max_connections=%ld room=%ld",
                    wanted, capacity);
    admission->is_limited_by_descriptors = wanted == 0 || wanted > capacity;
    admission->limit = admission->is_limited_by_descriptors ? capacity : wanted;
}

bool admission_enter(struct admission *admission, const struct profile *profile,
                     const struct address *client)
{
    long limit = admission->limit;
    long open = admission->open;
    while (open < limit)
        if (atomic_compare_exchange_weak(&admission->open, &open, open + 1))
            return true;

    log_limited(&admission->refusals, 1,
                "limit reached key=max_connections limit=%ld%s listener=%s client=%s", limit,
                admission->is_limited_by_descriptors ? " cause=\"descriptor limit\"" : "",
                QUOTED(profile->name), ADDRESS_TEXT(client));
    return false;
}

void admission_leave(struct admission *admission)
{
    atomic_fetch_sub(&admission->open, 1);
}
