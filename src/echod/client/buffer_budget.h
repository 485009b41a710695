/* max_buffer_mib: one bound on the bytes that all workers hold for their clients. Each worker
 * counts its own, and tells the others only of large changes, to keep the shared cache line quiet.
 */
#pragma once

#include "lib/base/macros.h"

#include <stdatomic.h>
#include <stdbool.h>

struct buffer_budget {
    _Alignas(CACHE_LINE) atomic_llong limit; /* in bytes; 0: none */
    atomic_llong reported;                   /* the sum of the accounts' `reported` */
};

/* One worker's part. Only that worker writes it. */
struct buffer_account {
    struct buffer_budget *budget;
    atomic_llong held;
    long long reported;
};

/* A negative change gives bytes back. */
void buffer_account_add(struct buffer_account *, long long change);

/* What all workers hold, as far as this one knows. */
long long buffer_account_total(const struct buffer_account *);

bool buffer_account_is_over_budget(const struct buffer_account *);
