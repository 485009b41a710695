/* What the next process needs to know of one descriptor. docs/hand-over.md gives the format.
 * Every version that was ever released must stay readable. */
#pragma once

#include "echod/settings/settings.h"
#include "lib/base/address.h"
#include "lib/base/clock.h"

#include <stdio.h>

struct handover_record {
    char listener[LISTENER_NAME_MAX + 1];
    bool has_any_port; /* for a listening socket: its settings said port = 0 */
    struct address client;
    char service[SERVICE_NAME_MAX + 1]; /* never empty; a listening socket's is not used */
    uint64_t received;
    uint64_t sent;
    nanos opened_at;
    const char *unsent;
    size_t unsent_size;
};

void handover_record_write(const struct handover_record *, FILE *);

struct handover_record_reader {
    const char *next;
    size_t left;
};

/* Moves past one record. False: it cannot be read. `unsent` points into the reader's bytes. */
bool handover_record_read(struct handover_record_reader *, struct handover_record *);
