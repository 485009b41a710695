/* ssl_client_auth and ssl_client_ca: which clients' certificates are let in. */
#pragma once

#include "lib/tls/builder.h"

bool client_auth_use(struct tls_builder *);
