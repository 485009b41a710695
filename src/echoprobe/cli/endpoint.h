/* The HOST and PORT of the command line, as people type or paste them. */
#pragma once

#include "echoprobe/options.h"
#include "lib/base/error.h"

/* `port` may be NULL. Sets the options' host and ports; the caller frees the ranges. */
bool endpoint_read(struct probe_options *, const char *host, const char *port, bool takes_port_list,
                   struct error *);

/* `name` is what an error calls the text. The caller frees the ranges either way. */
bool endpoint_read_ports(struct ports *, const char *name, const char *text, bool takes_list,
                         struct error *);
