/* What the main thread, the bosses and the workers share, and how a connection passes between. */
#pragma once

#include "loop/chooser.h"
#include "loop/group.h"
#include "service/admission.h"
#include "service/profile.h"

struct service {
    struct admission admission;
    struct chooser chooser;
    struct group *workers;
    struct log_limit handshake_failures;
    nanos quiet_period; /* set before the workers are told to drain */
};

/* The record in a worker's inbox. It owns a descriptor, a reference and a place in admission. */
struct arrival {
    int fd;
    struct address client;
    struct profile *profile;
};

/* Takes the descriptor. False: it was refused, and is closed. */
bool service_admit(struct service *, struct arrival *, int fd, const struct address *client,
                   struct profile *);

/* Posts to the chosen worker or, if its pipe is full, the next. False: the caller still owns it. */
bool service_place(struct service *, const struct arrival *);

/* The one way out for all that an arrival owns. */
void service_dismiss(struct service *, const struct arrival *);
