/* The certificates and revocation lists to trust, from a file or from each file of a directory. */
#pragma once

#include "lib/tls/files/bundle.h"

/* Unless `is_quiet`, it warns of a directory's file that holds neither. */
bool bundle_read_authorities(struct bundle *, const char *setting, const char *path, bool is_quiet,
                             struct error *);
