#include "echod/process/task.h"

#include "lib/base/clock.h"
#include "lib/base/thread.h"

#include <sys/eventfd.h>

#define CLOSE_TIMEOUT (250 * MILLISECOND)

/* A waiting task holds a place on the control socket, and --status must still find one. */
enum { WAITING_MAX = 24 };

void task_queue_init(struct task_queue *queue, const char *thread_name, int done_fd)
{
    *queue = (struct task_queue){ .thread_name = thread_name, .done_fd = done_fd };
}

static void *run(void *context)
{
    struct task_queue *queue = context;
    queue->running->run(queue->running);
    queue->has_run = true;
    eventfd_write(queue->done_fd, 1);
    return NULL;
}

static struct task *take_next(struct task_queue *queue)
{
    struct task *task = list_first(&queue->waiting, task);
    if (task) {
        list_remove(&queue->waiting, &task->link);
        queue->waiting_count--;
    }
    return task;
}

static void start_next(struct task_queue *queue)
{
    while (!queue->running && (queue->running = take_next(queue))) {
        struct task *task = queue->running;
        if (task->begin)
            task->begin(task);
        if (!thread_start(&queue->thread, queue->thread_name, NULL, run, queue, &task->error)) {
            queue->running = NULL;
            task->finish(task);
        }
    }
}

void task_queue_add(struct task_queue *queue, struct task *task)
{
    if (queue->waiting_count == WAITING_MAX) {
        fail(&task->error, "%d such requests are waiting already; try again later", WAITING_MAX);
        task->finish(task);
        return;
    }
    list_append(&queue->waiting, &task->link);
    queue->waiting_count++;
    start_next(queue);
}

void task_queue_poll(struct task_queue *queue)
{
    if (!atomic_exchange(&queue->has_run, false))
        return;
    pthread_join(queue->thread, NULL);
    struct task *task = queue->running;
    queue->running = NULL;
    task->finish(task);
    start_next(queue);
}

bool task_queue_close(struct task_queue *queue)
{
    for (struct task *task; (task = take_next(queue));) {
        fail(&task->error, "echod is stopping");
        task->finish(task);
    }
    nanos deadline = clock_now() + CLOSE_TIMEOUT;
    while (queue->running && !queue->has_run && clock_now() < deadline)
        clock_sleep(MILLISECOND);
    task_queue_poll(queue);
    return !queue->running;
}
