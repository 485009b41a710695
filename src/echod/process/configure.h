/* The one transaction by which settings take effect, at the start and in a reload: load, bind, and
 * commit. Nothing changes before the commit, and the commit cannot fail. */
#pragma once

#include "echod/process/state.h"

/* Starts zeroed. configuration_clear is needed either way. */
struct configuration {
    struct listener_set *set;
    struct listener_set *http_set;
    long capacity; /* the connections that the descriptor limit leaves room for */
    struct changeover *changeover;
};

/* Any thread, since it can be slow: it reads the certificates and makes the TLS contexts. */
bool configure_load(struct configuration *, struct settings *, struct keyring *, struct error *);

/* Gives the sockets of socket activation to their listeners. A failure means bad settings. */
bool configure_claim(const struct daemon *, struct configuration *, struct error *);

/* Whether the limit on descriptors has room for the sockets. It binds nothing. */
bool configure_has_descriptors(const struct daemon *, const struct configuration *, struct error *);

/* It must come before any loop is made, since libevent exits if it cannot make a pipe. */
bool configure_bind(struct daemon *, struct configuration *, struct error *);

/* The loops follow by themselves, and the daemon's `changeovers` is 0 once they all have. */
void configure_commit(struct daemon *, struct configuration *);

void configuration_clear(struct configuration *);
