/* What a connection needs of its listener. It never changes once in use, and a connection keeps
 * the one that it began with. */
#pragma once

#include "base/error.h"
#include "listener/counters.h"
#include "settings/settings.h"
#include "tls/self_signed.h"

#include <openssl/types.h>
#include <stdatomic.h>

struct listener {
    const struct listener_settings *settings;
    SSL_CTX *tls; /* NULL: plain */
    struct counters *counters;
    enum protocol protocol;
    uint16_t port;
    bool is_passed_port; /* systemd passed a port that the settings do not name */
    char name[LISTENER_NAME_MAX + 1];
    atomic_uint references;
};

/* Without a self_signed, it is plain whatever the settings say.
 * Shares the TLS context of one of `others` where it can, since each takes milliseconds. */
struct listener *listener_new(const struct listener_settings *, struct self_signed *,
                              struct listener *const *others, size_t other_count, struct error *);

/* Any thread. Releasing NULL is safe. */
struct listener *listener_retain(struct listener *);
void listener_release(struct listener *);

/* What `allow` and `deny` make of a client. Only the first two let it in. */
enum access { ACCESS_OPEN, ACCESS_NAMED, ACCESS_DENIED, ACCESS_NOT_ALLOWED };

enum access listener_access(const struct listener *, const struct address *client);
