#include "lib/tls/error.h"

#include <errno.h>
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

static int cause_as_errno(unsigned long code)
{
    if (ERR_SYSTEM_ERROR(code))
        return ERR_GET_REASON(code);
    return ERR_GET_REASON(code) == ERR_R_MALLOC_FAILURE ? ENOMEM : 0;
}

bool tls_error_is_shortage(void)
{
    int cause = cause_as_errno(ERR_peek_error());
    if (!error_is_shortage(cause))
        return false;
    errno = cause;
    return true;
}

bool fail_tls(struct error *error, const char *format, ...)
{
    if (tls_error_is_shortage()) {
        ERR_clear_error();
        return fail_errno(error, "cannot set up TLS");
    }
    char what[ERROR_LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return fail(error, "%s (%s)", what, tls_error_take());
}
