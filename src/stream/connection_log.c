#include "stream/connection_log.h"

void log_connection(const struct accepted_socket *accepted, struct log_record record)
{
    record.subject = FIELDS(field_text("listener", accepted->listener->name),
                            field_address("client", &accepted->client));
    record.connection_id = accepted->id;
    log_write(&record);
}

void log_opened(const struct accepted_socket *accepted)
{
    if (log_enabled(LEVEL_DEBUG))
        log_connection(accepted, (struct log_record){
                                     .level = LEVEL_DEBUG,
                                     .message = "opened",
                                     .fields = FIELDS(field_number("worker", accepted->worker)) });
}

void log_shortage(const struct accepted_socket *accepted, struct log_limit *limit)
{
    if (log_limit_allows(limit, 1))
        log_connection(accepted, (struct log_record){ .level = LEVEL_WARNING,
                                                      .message = "connection dropped",
                                                      .fields = FIELDS(field_errno()),
                                                      .limit = limit });
}
