/* ssl_key_log: the secrets of each session, as Wireshark reads them. */
#pragma once

#include "lib/tls/builder.h"

bool key_log_use(struct tls_builder *);
