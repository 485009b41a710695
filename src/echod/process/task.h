/* Slow work for the main thread, done on a thread of its own, so that signals, health checks and
 * the watchdog go on meanwhile. The tasks of one queue run one after another. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/list.h"

#include <pthread.h>
#include <stdatomic.h>

/* The first member of a larger struct, which `finish` frees. */
struct task {
    void (*begin)(struct task *);  /* on the main thread, just before `run`; optional */
    void (*run)(struct task *);    /* on the task's thread; left out if that cannot start */
    void (*finish)(struct task *); /* on the main thread, whatever happened */
    struct error error;
    struct list_link link;
};

struct task_queue {
    const char *thread_name;
    int done_fd;
    struct list waiting;
    unsigned waiting_count;
    struct task *running;
    pthread_t thread;
    atomic_bool has_run;
};

/* Each task adds one to the eventfd when it has run. The main thread then calls task_queue_poll. */
void task_queue_init(struct task_queue *, const char *thread_name, int done_fd);

/* If too many wait already, the task is finished at once, with an error. */
void task_queue_add(struct task_queue *, struct task *);
void task_queue_poll(struct task_queue *);

/* For the exit. Finishes the waiting tasks with an error, and waits a moment for the running one.
 * False: it still runs, so what it uses must not be freed. */
bool task_queue_close(struct task_queue *);
