/* The one account of memory, with two rules. Any thread.
 *
 * The budget, max_buffer_mib, covers what echod holds for its clients: unsent and delayed output,
 * and DTLS sessions. While it is full, only those who hold less than a fair share may hold more.
 *
 * The limit is the cgroup's, at which the kernel kills echod. It is compared with a measurement and
 * not with a sum of charges, which would miss OpenSSL's allocations and the heap's own waste. */
#pragma once

#include "echod/listener/counters.h"
#include "lib/base/clock.h"

#include <limits.h>

enum memory_pressure {
    MEMORY_PLENTIFUL,
    MEMORY_TIGHT,     /* New clients are turned away. */
    MEMORY_EXHAUSTED, /* Clients that hold memory and have stalled are dropped too. */
};

struct memory_account {
    _Alignas(CACHE_LINE) atomic_llong budget; /* in bytes; 0: none */
    atomic_llong held;
    atomic_long holding_listeners;

    _Alignas(CACHE_LINE) atomic_llong limit; /* in bytes; 0: none */
    atomic_int pressure;
    _Atomic nanos next_measurement;
    _Atomic nanos next_trim;
    const atomic_long *open_clients;
    unsigned worker_count;
    char cgroup_statistics[PATH_MAX]; /* empty unless the cgroup counts the sockets' buffers */
};

/* On a zeroed account, before any other thread uses it. */
void memory_init(struct memory_account *, const atomic_long *open_clients, unsigned worker_count);

/* At the start and on each reload. It also reads the limit again. */
void memory_configure(struct memory_account *, long max_buffer_mib);

/* Charges bytes to a holder that had `held` of them, or with a negative change gives them back. A
 * holder is a TCP connection, or the address of a UDP client. */
void memory_charge(struct memory_account *, struct memory_share *, long long held,
                   long long change);

/* Whether a listener may hold `size` more, if this much of the budget is taken for all of it. */
bool memory_listener_may_hold(const struct memory_account *, const struct memory_share *,
                              long long size, double part_of_budget);

/* Whether a holder that has `held` may hold `size` more. */
bool memory_may_hold(const struct memory_account *, const struct memory_share *, long long held,
                     long long size);

/* It measures only as often as the memory could run out. */
enum memory_pressure memory_pressure(struct memory_account *);

/* Measures now, however few the clients are. */
bool memory_is_tight(struct memory_account *);

/* Gives freed memory back to the kernel, which malloc would not do by itself. This locks each
 * thread's heap for a moment. */
void memory_trim(struct memory_account *);

/* Whether the kernel's buffers of the sockets count toward a limit, as under cgroup v2. */
bool memory_counts_sockets(const struct memory_account *);
