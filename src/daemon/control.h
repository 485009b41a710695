/* The Unix socket behind --reload and --status. A request is one word on a line. The answer is
 * "ok" or "refused" on a line, then text for a person, then the end of the stream. */
#pragma once

#include "base/error.h"
#include "settings/load.h"
#include "settings/settings.h"

#include <event2/buffer.h>
#include <event2/event.h>

#define CONTROL_OK "ok\n"
#define CONTROL_REFUSED "refused\n"

struct control;

/* Returns the verdict. */
typedef bool control_handler(void *context, const char *request, struct evbuffer *answer);

/* Lets in only root and the daemon's own user. */
struct control *control_open(struct event_base *, const char *path, control_handler *,
                             void *context, struct error *);
void control_close(struct control *);

/* The client. Prints the daemon's answer and returns the exit status. */
int control_ask(const struct settings_source *, const char *request);
