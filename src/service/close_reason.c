#include "service/close_reason.h"

const char *const close_reason_names[CLOSE_REASON_COUNT] = {
    [CLOSED_EOF] = "eof",
    [CLOSED_RESET] = "reset",
    [CLOSED_ERROR] = "error",
    [CLOSED_IDLE_TIMEOUT] = "idle_timeout",
    [CLOSED_HANDSHAKE_TIMEOUT] = "handshake_timeout",
    [CLOSED_TLS_ERROR] = "tls_error",
    [CLOSED_SHUTDOWN] = "shutdown",
    [CLOSED_SHUTDOWN_TIMEOUT] = "shutdown_timeout",
    [CLOSED_HANDED_OVER] = "handed_over",
};
