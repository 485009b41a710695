#include "echod/client/memory.h"

#include "lib/base/cgroup.h"

#include <malloc.h>
#include <sys/param.h>

enum {
    /* The clients of a listener that is over its share divide this fraction of it once more. That
     * lets a newcomer in beside a client which has taken all, and overdraws the budget little. */
    OVERDRAFT_DIVISOR = 4,

    TIGHT_PERCENT = 70,
    EXHAUSTED_PERCENT = 85,
    /* The kernel's own structures: for a socket, its file and its watch; for a thread, its pipes.
     */
    KERNEL_BYTES_PER_CLIENT = 5 * 1024,
    KERNEL_BYTES_PER_WORKER = 384 * 1024,
    /* So few are not the cause of a shortage, and are always served. */
    FEW_CLIENTS = 16,
    /* Clients cannot make the memory grow faster than this many bytes in a nanosecond. */
    FASTEST_GROWTH = 4,
};

#define MEASUREMENT_INTERVAL_MIN MILLISECOND
#define TRIM_INTERVAL_MIN (100 * MILLISECOND)

void memory_init(struct memory_account *account, const atomic_long *open_clients,
                 unsigned worker_count)
{
    account->open_clients = open_clients;
    account->worker_count = worker_count;
    cgroup_find_statistics(CGROUP_MEMBERSHIP, CGROUP_MOUNT_POINT, account->cgroup_statistics);
}

void memory_configure(struct memory_account *account, long max_buffer_mib)
{
    unsigned limit_mib = cgroup_memory_mib(CGROUP_MEMBERSHIP, CGROUP_MOUNT_POINT);
    account->budget = (long long)max_buffer_mib * MEBIBYTE;
    account->limit = limit_mib == UINT_MAX ? 0 : (long long)limit_mib * MEBIBYTE;
    account->next_measurement = 0;
}

void memory_charge(struct memory_account *account, struct memory_share *share, long long held,
                   long long change)
{
    account->held += change;
    share->held += change;
    if (held == 0 && change > 0 && share->holders++ == 0)
        account->holding_listeners++;
    else if (held > 0 && held + change == 0 && --share->holders == 0)
        account->holding_listeners--;
}

/* The budget, divided among the listeners that hold something and the one that asks. */
static long long fair_share(const struct memory_account *account, const struct memory_share *share,
                            long long budget)
{
    long listeners = account->holding_listeners + (share->holders == 0);
    return budget / MAX(listeners, 1);
}

bool memory_listener_may_hold(const struct memory_account *account,
                              const struct memory_share *share, long long size,
                              double part_of_budget)
{
    long long budget = (long long)((double)account->budget * part_of_budget);
    return !budget || account->held + size <= budget ||
           share->held + size <= fair_share(account, share, budget);
}

bool memory_may_hold(const struct memory_account *account, const struct memory_share *share,
                     long long held, long long size)
{
    if (memory_listener_may_hold(account, share, size, 1))
        return true;
    long long listeners_share = fair_share(account, share, account->budget);
    long holders = share->holders + (held == 0);
    return held + size <= listeners_share / OVERDRAFT_DIVISOR / MAX(holders, 1) &&
           share->held < 2 * listeners_share;
}

/* Leaves the last result if the kernel's figure cannot be read, as for lack of a descriptor. */
static void measure(struct memory_account *account)
{
    long long limit = account->limit;
    long long own = cgroup_own_bytes();
    long long sockets =
        *account->cgroup_statistics ? cgroup_socket_bytes(account->cgroup_statistics) : 0;
    if (own < 0 || sockets < 0)
        return;
    long long used = own + sockets + (long long)*account->open_clients * KERNEL_BYTES_PER_CLIENT +
                     (long long)account->worker_count * KERNEL_BYTES_PER_WORKER;
    long long room = limit / 100 * TIGHT_PERCENT - used;
    if (used >= limit / 100 * EXHAUSTED_PERCENT)
        account->pressure = MEMORY_EXHAUSTED;
    else
        account->pressure = room <= 0 ? MEMORY_TIGHT : MEMORY_PLENTIFUL;
    account->next_measurement = clock_now() + MAX(room / FASTEST_GROWTH, MEASUREMENT_INTERVAL_MIN);
}

void memory_trim(struct memory_account *account)
{
    account->next_trim = clock_now() + TRIM_INTERVAL_MIN;
#ifdef HAVE_MALLOC_TRIM
    malloc_trim(0);
#endif
    if (account->limit)
        measure(account);
}

enum memory_pressure memory_pressure(struct memory_account *account)
{
    if (!account->limit || (*account->open_clients <= FEW_CLIENTS && account->held < MEBIBYTE))
        return MEMORY_PLENTIFUL;
    nanos now = clock_now();
    nanos due = account->next_measurement;
    if (now >= due && atomic_compare_exchange_strong(&account->next_measurement, &due,
                                                     now + MEASUREMENT_INTERVAL_MIN)) {
        measure(account);
        if (account->pressure != MEMORY_PLENTIFUL && now >= account->next_trim)
            memory_trim(account);
    }
    return account->pressure;
}

bool memory_is_tight(struct memory_account *account)
{
    if (account->limit)
        measure(account);
    return account->limit && account->pressure != MEMORY_PLENTIFUL;
}

bool memory_counts_sockets(const struct memory_account *account)
{
    return account->limit && *account->cgroup_statistics;
}
