/* The other end of the control socket: echod --reload, --check, --status and --clients. */
#pragma once

#include "echod/cli/options.h"

#include <event2/buffer.h>

/* Finds the daemon by the settings, prints its answer, and returns the exit status. */
int control_ask(const struct settings_source *, const char *request);

/* Has the daemon try the file, with its own permissions. False only if it refuses the settings.
 * Otherwise the notes say what it found, or why it could not be asked. */
bool control_ask_to_try(const struct settings_source *, const struct settings *,
                        struct evbuffer *notes, struct error *);

void control_print(struct evbuffer *);

/* As control_ask, with the options' words. admin/fault_request.h has the form. */
int control_ask_about_faults(const struct options *, const char *command, struct error *);
