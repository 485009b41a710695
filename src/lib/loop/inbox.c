#include "lib/loop/inbox.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

static_assert(INBOX_BATCH_MAX * INBOX_RECORD_MAX <= PIPE_BUF, "a batch is one atomic write");

static const char wake_record[INBOX_RECORD_MAX];

bool inbox_open(struct inbox *inbox, size_t record_size)
{
    assert(record_size > 0 && record_size <= INBOX_RECORD_MAX);
    int ends[2] = { -1, -1 };
    bool opened = pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0;
    *inbox = (struct inbox){ ends[0], ends[1], record_size };
    return opened;
}

void inbox_close(struct inbox *inbox)
{
    if (inbox->read_end < 0)
        return;
    close(inbox->read_end);
    close(inbox->write_end);
    inbox->read_end = inbox->write_end = -1;
}

/* A write of up to PIPE_BUF bytes is all or nothing, so records never tear. */
bool inbox_post(const struct inbox *inbox, const void *records, size_t count)
{
    return write(inbox->write_end, records, count * inbox->record_size) > 0;
}

/* If the pipe is full, the reader is about to wake anyway. */
void inbox_wake(const struct inbox *inbox)
{
    inbox_post(inbox, wake_record, 1);
}

bool inbox_read(const struct inbox *inbox, void (*receive)(void *context, const void *record),
                void *context)
{
    alignas(max_align_t) char batch[INBOX_BATCH_MAX * INBOX_RECORD_MAX];
    size_t capacity = INBOX_BATCH_MAX * inbox->record_size;
    ssize_t size = read(inbox->read_end, batch, capacity);
    for (ssize_t at = 0; at < size; at += (ssize_t)inbox->record_size)
        if (memcmp(batch + at, wake_record, inbox->record_size) != 0)
            receive(context, batch + at);
    return size == (ssize_t)capacity;
}
