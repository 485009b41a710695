#include "echod/client/connection_log.h"

#include "lib/base/socket.h"
#include "lib/tls/error.h"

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

void log_closed(const struct accepted_socket *accepted, const struct closing_facts *facts)
{
    bool is_tcp = accepted->fd >= 0;
    const struct tcp_facts tcp = is_tcp ? socket_tcp_facts(accepted->fd) : (struct tcp_facts){ 0 };
    const struct fields fields =
        FIELDS(field_number("worker", accepted->worker), field_number("bytes", facts->sent),
               field_decimal("seconds", clock_seconds(clock_now() - facts->opened_at), 3),
               field_text("reason", close_reason_names[facts->reason]),
               field_number("received", facts->received),
               field_if(is_tcp, field_decimal("rtt_ms", tcp.rtt_ms, 3)),
               field_if(is_tcp, field_number("retransmits", tcp.retransmits)));
    log_connection(accepted, (struct log_record){
                                 .level = LEVEL_DEBUG, .message = "closed", .fields = fields });
}

void log_tls_failure(const struct accepted_socket *accepted)
{
    const char *cause = tls_error_take();
    if (log_enabled(LEVEL_DEBUG))
        log_connection(accepted,
                       (struct log_record){ .level = LEVEL_DEBUG,
                                            .message = "tls failed",
                                            .fields = FIELDS(field_text("cause", cause)) });
}

void log_shortage(const struct accepted_socket *accepted, struct log_limit *limit)
{
    if (log_limit_allows(limit, 1))
        log_connection(accepted, (struct log_record){ .level = LEVEL_WARNING,
                                                      .message = "connection dropped",
                                                      .fields = FIELDS(field_errno()),
                                                      .limit = limit });
}
