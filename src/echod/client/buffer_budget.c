#include "echod/client/buffer_budget.h"

#include <stdlib.h>

/* The other workers' view of an account is off by less than this. */
enum { REPORT_STEP = 64 * 1024 };

void buffer_account_add(struct buffer_account *account, long long change)
{
    long long held = account->held + change;
    atomic_store_explicit(&account->held, held, memory_order_relaxed);
    long long unreported = held - account->reported;
    if (llabs(unreported) >= REPORT_STEP || (held == 0 && unreported != 0)) {
        account->budget->reported += unreported;
        account->reported = held;
    }
}

long long buffer_account_total(const struct buffer_account *account)
{
    return account->budget->reported + account->held - account->reported;
}

bool buffer_account_is_over_budget(const struct buffer_account *account)
{
    long long limit = account->budget->limit;
    return limit && buffer_account_total(account) >= limit;
}
