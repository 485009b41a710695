/* The Unix socket behind --reload, --status, --inject and the like. A request is one line. The
 * answer is "ok" or "refused" on a line, then the text to print, then the end of the stream. */
#pragma once

#include "lib/admin/admin_server.h"
#include "lib/base/error.h"
#include "lib/base/log.h"

#define CONTROL_OK "ok"
#define CONTROL_REFUSED "refused"
#define CONTROL_UNKNOWN "unknown request"
#define CONTROL_WORKER_IS_LATE "a worker has not answered the earlier requests; try again later"

/* How --check ends a line that says why the daemon gave no verdict. */
#define CONTROL_NOT_TRIED "so the files were read only with your permissions"

/* A caller that waits keeps its place, and --status must still find one. So a command that answers
 * later lets only this many wait. */
enum { CONTROL_WAITING_MAX = 24 };

/* The owner sets `handle` and `context`, and zeroes the rest. */
struct control {
    struct admin_server server;
    /* It must answer each caller once, at once or later, and before control_close. */
    void (*handle)(void *context, struct caller *, const char *request);
    void *context;

    char *path; /* NULL while there is no socket */
    int fd;
    struct log_limit refusals;
};

/* Lets in only root and the daemon's own user. control_close is needed either way. */
bool control_open(struct control *, struct event_base *, const char *path, struct error *);
void control_close(struct control *);

/* Grants the request, with the text in the caller's `answer`, or else sends the error. */
void control_answer(struct caller *, const struct error *);
void control_refuse(struct caller *, const char *reason);
