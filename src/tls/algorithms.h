/* The versions, ciphers, groups and signature algorithms that a context offers. */
#pragma once

#include "tls/builder.h"

/* Before the certificates, since @SECLEVEL decides which keys may load. */
bool algorithms_use(struct tls_builder *);
