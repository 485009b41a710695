#include "lib/base/log_queue.h"

#include "lib/base/clock.h"
#include "lib/base/thread.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* One buffer holds the lines that echod logs as it starts with 4,096 listeners. */
enum { BUFFER_SIZE = 1024 * 1024 };

/* A write to a file that takes this long shows a disk that hangs. */
#define STALL_TIME (500 * MILLISECOND)

/* Callers fill one buffer while the writer empties the other. */
static struct {
    bool is_started;
    bool is_file;
    _Atomic nanos write_began_at; /* 0 between writes */
    pthread_t writer;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_finishing;
    bool has_finished;
    unsigned filling;
    size_t size;
    uint64_t told; /* by the lines of the buffer that is filling */
    _Atomic uint64_t losses;
    _Atomic uint64_t told_in_vain;
    atomic_bool is_torn; /* The output ends in the middle of a line. */
} queue = { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

static char buffers[2][BUFFER_SIZE];

/* Returns how many bytes could not be written, as on a full disk. */
static size_t write_all(const char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t written = write(STDERR_FILENO, bytes, size);
        if (written > 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            /* Another process that shares standard error has made it non-blocking. */
            poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            break;
        }
    }
    return size;
}

/* Returns how many of the lines were lost, in whole or in part. */
static unsigned write_piece(const char *lines, size_t size)
{
    size_t left = size;
    if (queue.is_torn && write_all("\n", 1) == 0)
        queue.is_torn = false;
    if (!queue.is_torn)
        left = write_all(lines, size);
    if (left > 0 && left < size && lines[size - left - 1] != '\n')
        queue.is_torn = true;
    unsigned lost = 0;
    for (size_t at = size - left; at < size; at++)
        lost += lines[at] == '\n';
    return lost;
}

/* Writes whole lines, up to PIPE_BUF at a time, so that a pipe never mixes in another process's. */
static void write_lines(const char *lines, size_t size, uint64_t told)
{
    while (size > 0) {
        const char *last = memrchr(lines, '\n', size < PIPE_BUF ? size : PIPE_BUF);
        if (!last)
            last = memchr(lines, '\n', size);
        size_t piece = (size_t)(last + 1 - lines);
        queue.write_began_at = clock_now();
        unsigned lost = write_piece(lines, piece);
        queue.write_began_at = 0;
        if (lost > 0) {
            queue.losses += lost;
            queue.told_in_vain += told;
            told = 0;
        }
        lines += piece;
        size -= piece;
    }
}

static void *run_writer(void *unused)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.size > 0 || !queue.is_finishing) {
        if (queue.size == 0) {
            pthread_cond_wait(&queue.changed, &queue.lock);
            continue;
        }
        const char *lines = buffers[queue.filling];
        size_t size = queue.size;
        uint64_t told = queue.told;
        queue.filling = !queue.filling;
        queue.size = queue.told = 0;
        pthread_mutex_unlock(&queue.lock);
        write_lines(lines, size, told);
        pthread_mutex_lock(&queue.lock);
    }
    queue.has_finished = true;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    return NULL;
}

bool log_queue_start(struct error *error)
{
    struct stat status;
    queue.is_file = fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    queue.is_started = thread_start(&queue.writer, "echod-log", NULL, run_writer, NULL, error);
    return queue.is_started;
}

/* A file loses no line while its disk keeps up, but the reader of a pipe may be gone for good. */
static bool is_worth_waiting(void)
{
    nanos began_at = queue.write_began_at;
    return queue.is_file && !queue.has_finished &&
           (!began_at || clock_now() < began_at + STALL_TIME);
}

bool log_queue_add(const char *line, size_t size, uint64_t told)
{
    if (!queue.is_started)
        return write_piece(line, size) == 0;
    pthread_mutex_lock(&queue.lock);
    while (size > BUFFER_SIZE - queue.size && is_worth_waiting()) {
        pthread_mutex_unlock(&queue.lock);
        clock_sleep(MILLISECOND);
        pthread_mutex_lock(&queue.lock);
    }
    bool fits = size <= BUFFER_SIZE - queue.size;
    if (fits) {
        memcpy(buffers[queue.filling] + queue.size, line, size);
        queue.size += size;
        queue.told += told;
        pthread_cond_broadcast(&queue.changed);
    }
    pthread_mutex_unlock(&queue.lock);
    return fits;
}

uint64_t log_queue_take_losses(uint64_t *told)
{
    *told = atomic_exchange(&queue.told_in_vain, 0);
    return atomic_exchange(&queue.losses, 0);
}

void log_queue_finish(void)
{
    if (!queue.is_started)
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;

    pthread_mutex_lock(&queue.lock);
    queue.is_finishing = true;
    pthread_cond_broadcast(&queue.changed);
    while (!queue.has_finished &&
           pthread_cond_timedwait(&queue.changed, &queue.lock, &deadline) == 0)
        continue;
    bool has_finished = queue.has_finished;
    pthread_mutex_unlock(&queue.lock);
    if (has_finished)
        pthread_join(queue.writer, NULL);
}
