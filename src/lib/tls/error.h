/* OpenSSL's error queue, as text. */
#pragma once

#include "lib/base/error.h"

/* The first cause in this thread's queue, which is then emptied. */
const char *tls_error_take(void);

/* Whether the first cause in the queue is a lack of memory or descriptors. Sets errno if so. */
bool tls_error_is_shortage(void);

/* As fail, with OpenSSL's reason appended. */
bool fail_tls(struct error *, const char *format, ...) PRINTF_LIKE(2, 3);
