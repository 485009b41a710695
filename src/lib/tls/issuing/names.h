/* ssl_names: whom a generated certificate is for. */
#pragma once

#include "lib/base/text.h"

#include <openssl/x509v3.h>

/* A host name, perhaps with "*." in front, or an IP address. */
bool names_is_valid(const char *name);

/* An empty list stands for localhost, and the host's name and addresses. NULL without memory.
 * Free the result with GENERAL_NAMES_free. */
GENERAL_NAMES *names_encode(const struct text_list *);

const char *names_common_name(const struct text_list *);
