/* Why a connection ended. */
#pragma once

enum close_reason {
    CLOSED_EOF,
    CLOSED_RESET,
    CLOSED_ERROR,
    CLOSED_IDLE_TIMEOUT,
    CLOSED_HANDSHAKE_TIMEOUT,
    CLOSED_TLS_ERROR,
    CLOSED_SHUTDOWN,
    CLOSED_SHUTDOWN_TIMEOUT,
    CLOSED_HANDED_OVER,
    CLOSE_REASON_COUNT
};

extern const char *const close_reason_names[CLOSE_REASON_COUNT];
