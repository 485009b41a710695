/* ssl_certificate and ssl_key: the server's identity, from files. */
#pragma once

#include "lib/tls/builder.h"

bool chain_use_files(struct tls_builder *);
