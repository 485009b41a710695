/* The Unix socket behind --reload, --status and --clients. A request is one line. The answer is
 * "ok" or "refused" on a line, then the text to print, then the end of the stream. */
#pragma once

#include "lib/base/error.h"

#include <event2/buffer.h>
#include <event2/event.h>

#define CONTROL_OK "ok"
#define CONTROL_REFUSED "refused"

struct control;
struct caller;

/* It must answer each caller once, at once or later, and before control_close. */
typedef void control_handler(void *context, struct caller *, const char *request);

/* Lets in only root and the daemon's own user. */
struct control *control_open(struct event_base *, const char *path, control_handler *,
                             void *context, struct error *);
void control_close(struct control *);

/* Where to write the text of an answer that is granted. */
struct evbuffer *control_text(struct caller *);

/* Grants the request if there is no error, and otherwise sends the error in place of the text. */
void control_answer(struct caller *, const struct error *);
