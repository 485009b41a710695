/* The hosts and ports of the command line, as people type or paste them. */
#pragma once

#include "echoprobe/options.h"
#include "lib/base/error.h"

/* `port` may be NULL. Sets the options' host and ports; the caller frees the ranges. */
bool endpoint_read(struct probe_options *, const char *host, const char *port, bool takes_port_list,
                   struct error *);

/* `name` is what an error calls the text. The caller frees the ranges either way. */
bool endpoint_read_ports(struct ports *, const char *name, const char *text, bool takes_list,
                         struct error *);

/* Moves any user:password@ out of the URL of --via, in place, so that neither a message, a plot nor
 * ps can show it. */
bool endpoint_take_login(struct via *, char *url, struct error *);
bool endpoint_read_proxy(struct via *, const char *url, struct error *);

/* The [ADDRESS:]PORT of --metrics. */
bool endpoint_read_local(struct address *, const char *text, struct error *);
