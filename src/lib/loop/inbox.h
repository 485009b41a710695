/* A thread's notification pipe. It carries whole records of one size, and never blocks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { INBOX_RECORD_MAX = 128, INBOX_BATCH_MAX = 32 };

struct inbox {
    int read_end;
    int write_end;
    size_t record_size;
};

/* False, with errno. inbox_close is safe either way. */
bool inbox_open(struct inbox *, size_t record_size);
void inbox_close(struct inbox *);

/* Any thread. Writes up to INBOX_BATCH_MAX records, of which none is all zeros.
 * False: the pipe has no room for them all, and nothing was written. */
bool inbox_post(const struct inbox *, const void *records, size_t count);

/* Any thread. Makes sure that the reader has something to read. */
void inbox_wake(const struct inbox *);

/* Hands one batch of records to `receive`. False: the pipe is now empty. */
bool inbox_read(const struct inbox *, void (*receive)(void *context, const void *record),
                void *context);
