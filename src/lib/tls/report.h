/* The end of a handshake, as fields for the log. */
#pragma once

#include "lib/base/fields.h"
#include "lib/tls/evidence.h"

/* The fields, and the text that they point at. */
struct tls_report {
    struct field fields[13];
    char texts[3][FIELD_TEXT_MAX];
    char ciphers[FIELD_LONG_TEXT_MAX];
};

/* Each result lasts as long as the report, the evidence and the session. */
struct fields tls_report_success(struct tls_report *, const struct tls_evidence *, SSL *);
struct fields tls_report_failure(struct tls_report *, const char *reason, const char *remedy,
                                 const struct tls_evidence *, SSL *);
