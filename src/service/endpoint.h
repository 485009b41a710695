/* A listening socket. The main thread owns it, and closes it only after the loops have let go. */
#pragma once

#include "base/address.h"

struct endpoint {
    int fd;
    struct address address;
    unsigned references;
};

/* Binds and listens. NULL, with errno. */
struct endpoint *endpoint_open(const struct address *, int backlog);

/* Frees the port while the endpoint is still referred to. */
void endpoint_close(struct endpoint *);
void endpoint_release(struct endpoint *);
