#include "proto/tls_error.h"

#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *tls_error_take(void)
{
    unsigned long code = ERR_peek_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return code && reason ? reason : "unknown error";
}

bool fail_tls(struct error *error, const char *format, ...)
{
    char what[ERROR_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return fail(error, "%s (%s)", what, tls_error_take());
}
