/* How a handshake ended, as fields for the log, and why it failed, in words that say what to
 * change. */
#pragma once

#include "lib/base/fields.h"
#include "lib/tls/evidence.h"

/* Two of the results, for a caller that needs to tell. */
extern const char tls_no_shared_groups[];
extern const char tls_no_shared_signature_algorithms[];

/* Right after the failure. It empties this thread's error queue. The text is constant. */
const char *tls_diagnose(SSL *, const struct tls_evidence *);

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
