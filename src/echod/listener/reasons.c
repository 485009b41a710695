#include "echod/listener/reasons.h"

const char *const close_reason_names[CLOSE_REASON_COUNT] = {
    [CLOSED_EOF] = "eof",
    [CLOSED_RESET] = "reset",
    [CLOSED_ERROR] = "error",
    [CLOSED_IDLE_TIMEOUT] = "idle_timeout",
    [CLOSED_HANDSHAKE_TIMEOUT] = "handshake_timeout",
    [CLOSED_TLS_ERROR] = "tls_error",
    [CLOSED_PROXY_ERROR] = "proxy_error",
    [CLOSED_REFUSED] = "refused",
    [CLOSED_CLOSE_AFTER] = "close_after",
    [CLOSED_CLOSE_ON] = "close_on",
    [CLOSED_SHUTDOWN] = "shutdown",
    [CLOSED_SHUTDOWN_TIMEOUT] = "shutdown_timeout",
    [CLOSED_HANDED_OVER] = "handed_over",
    [CLOSED_COMPLETED] = "completed",
};

const char *const refusal_names[REFUSAL_COUNT] = {
    [REFUSED_MAX_CONNECTIONS] = "max_connections",
    [REFUSED_MAX_CONNECTIONS_PER_CLIENT] = "max_connections_per_client",
    [REFUSED_ALLOW] = "allow",
    [REFUSED_DENY] = "deny",
    [REFUSED_PROXY_TRUSTED] = "proxy_trusted",
    [REFUSED_MAX_BUFFER_MIB] = "max_buffer_mib",
};

const char *const drop_reason_names[DROP_REASON_COUNT] = {
    [DROPPED_ALLOW] = "allow",
    [DROPPED_DENY] = "deny",
    [DROPPED_NOT_LOCAL] = "not_local",
    [DROPPED_UDP_RATE] = "udp_rate",
    [DROPPED_BROADCAST] = "broadcast",
    [DROPPED_LOW_SOURCE_PORT] = "low_source_port",
    [DROPPED_OWN_SOURCE_PORT] = "own_source_port",
    [DROPPED_SEND_FAILED] = "send_failed",
    [DROPPED_SOCKET_FULL] = "socket_full",
    [DROPPED_KERNEL] = "kernel",
    [DROPPED_UDP_LOSS] = "udp_loss",
    [DROPPED_MAX_BUFFER_MIB] = "max_buffer_mib",
    [DROPPED_DTLS_INVALID] = "dtls_invalid",
};

const char *const handshake_result_names[HANDSHAKE_RESULT_COUNT] = { "success", "failure" };
