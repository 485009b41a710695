#include "echod/client/client.h"

#include "lib/tls/error.h"

nanos client_handshake_deadline(const struct client *client, nanos waited_for_server)
{
    nanos timeout = client->listener->settings->handshake_timeout;
    return timeout ? client->opened_at + timeout + waited_for_server : NEVER;
}

nanos client_idle_deadline(const struct client *client, nanos unless_set)
{
    nanos timeout = client->listener->settings->idle_timeout;
    if (!timeout)
        timeout = unless_set;
    return timeout ? client->last_activity + timeout : NEVER;
}

void client_log(const struct client *client, struct log_record record)
{
    record.subject = FIELDS(field_text("listener", client->listener->name),
                            field_address("client", &client->address));
    record.connection_id = client->id;
    log_write(&record);
}

void client_log_opened(const struct client *client)
{
    if (log_enabled(LEVEL_DEBUG))
        client_log(client,
                   (struct log_record){ .level = LEVEL_DEBUG,
                                        .message = "opened",
                                        .fields = FIELDS(field_number("worker", client->worker)) });
}

void client_log_tls_failure(const struct client *client)
{
    const char *cause = tls_error_take();
    if (log_enabled(LEVEL_DEBUG))
        client_log(client, (struct log_record){ .level = LEVEL_DEBUG,
                                                .message = "tls failed",
                                                .fields = FIELDS(field_text("cause", cause)) });
}

void client_log_shortage(const struct client *client, struct log_limit *limit)
{
    if (log_limit_allows(limit, 1))
        client_log(client, (struct log_record){ .level = LEVEL_WARNING,
                                                .message = "connection dropped",
                                                .fields = FIELDS(field_errno()),
                                                .limit = limit });
}
