#include "echod/stream/work_queue.h"

void work_queue_add(struct connection *connection, enum work_kind kind)
{
    struct work_queue *queue = &connection->context->queues[kind];
    list_append(&queue->waiting, &connection->queue_link);
    queue->length++;
    connection->queued_for = kind;
    /* A connection must not time out while it waits for the worker. events_settle sets the timer
     * again. */
    if (connection->timing && kind != WORK_CHEAP)
        timer_set(connection->context->timers, &connection->timing->timer, NEVER);
}

void work_queue_remove(struct connection *connection)
{
    if (connection->queued_for == NOT_QUEUED)
        return;
    struct work_queue *queue = &connection->context->queues[connection->queued_for];
    list_remove(&queue->waiting, &connection->queue_link);
    queue->length--;
    connection->queued_for = NOT_QUEUED;
}

struct connection *work_queue_pop(struct work_queue *queue)
{
    struct connection *connection = list_item(queue->waiting.first, connection, queue_link);
    if (connection)
        work_queue_remove(connection);
    return connection;
}
