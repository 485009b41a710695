/* Why a handshake failed, in words that say what to change. */
#pragma once

#include "lib/tls/evidence.h"

/* Two of the results, for a caller that needs to tell. */
extern const char tls_no_shared_groups[];
extern const char tls_no_shared_signature_algorithms[];

/* Right after the failure. It empties this thread's error queue. The text is constant. */
const char *tls_diagnose(SSL *, const struct tls_evidence *);
