/* Why something ended or was turned away. The log and the metrics share the names. */
#pragma once

enum close_reason {
    CLOSED_EOF,
    CLOSED_RESET,
    CLOSED_ERROR,
    CLOSED_IDLE_TIMEOUT,
    CLOSED_HANDSHAKE_TIMEOUT,
    CLOSED_TLS_ERROR,
    CLOSED_PROXY_ERROR,
    CLOSED_REFUSED,
    CLOSED_CLOSE_AFTER,
    CLOSED_CLOSE_ON,
    CLOSED_SHUTDOWN,
    CLOSED_SHUTDOWN_TIMEOUT,
    CLOSED_HANDED_OVER,
    CLOSED_COMPLETED,
    CLOSE_REASON_COUNT
};

/* Each is named after its setting. */
enum refusal {
    REFUSED_MAX_CONNECTIONS,
    REFUSED_MAX_CONNECTIONS_PER_CLIENT,
    REFUSED_ALLOW,
    REFUSED_DENY,
    REFUSED_PROXY_TRUSTED,
    REFUSED_MAX_BUFFER_MIB,
    REFUSAL_COUNT
};

enum drop_reason {
    DROPPED_ALLOW,
    DROPPED_DENY,
    DROPPED_NOT_LOCAL,
    DROPPED_UDP_RATE,
    DROPPED_BROADCAST,
    DROPPED_LOW_SOURCE_PORT,
    DROPPED_OWN_SOURCE_PORT,
    DROPPED_SEND_FAILED,
    DROPPED_SOCKET_FULL,
    DROPPED_KERNEL,
    DROPPED_UDP_LOSS,
    DROPPED_MAX_BUFFER_MIB,
    DROPPED_DTLS_INVALID,
    DROP_REASON_COUNT,
    NOT_DROPPED = DROP_REASON_COUNT
};

enum handshake_result { HANDSHAKE_SUCCEEDED, HANDSHAKE_FAILED, HANDSHAKE_RESULT_COUNT };

extern const char *const handshake_result_names[HANDSHAKE_RESULT_COUNT];
extern const char *const close_reason_names[CLOSE_REASON_COUNT];
extern const char *const refusal_names[REFUSAL_COUNT];
extern const char *const drop_reason_names[DROP_REASON_COUNT];
