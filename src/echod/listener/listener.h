/* A listener: its name, settings, service, TLS context and counters. Once it is in use, only
 * --inject changes it. A reload makes new listeners, and each connection keeps the one that it
 * began with. */
#pragma once

#include "echod/listener/counters.h"
#include "echod/service/service.h"
#include "echod/settings/settings.h"
#include "lib/base/error.h"
#include "lib/tls/builder.h"

#include <openssl/types.h>
#include <stdatomic.h>

/* What --inject has laid over a listener's settings. */
struct injected_faults {
    struct fault_settings faults;
    char *description; /* for --status */
    char close_on[];
};

void injected_faults_free(struct injected_faults *);

struct listener {
    const struct listener_settings *settings;
    const struct service *service;
    SSL_CTX *tls;  /* for TCP; NULL: plain */
    SSL_CTX *dtls; /* for UDP; NULL: plain */
    struct counters *counters;
    /* NULL unless --inject is in effect. The main thread replaces it, and frees the old one after a
     * call to every worker. So a worker may use it for the rest of a turn. */
    struct injected_faults *_Atomic injected;
    enum protocol protocol;
    uint16_t sole_port;  /* the one that the kernel chose or systemd passed; 0: see the settings */
    bool is_passed_port; /* It serves a socket from systemd whose port the settings do not name. */
    char name[LISTENER_NAME_MAX + 1];
    atomic_uint references;
};

/* Without a keyring, the listener is plain whatever the settings say. It shares the TLS contexts
 * of `others` where it can, since making one takes milliseconds. */
struct listener *listener_new(const struct listener_settings *, enum protocol, struct keyring *,
                              struct listener *const *others, size_t other_count, struct error *);

static inline const struct fault_settings *listener_faults(const struct listener *listener)
{
    const struct injected_faults *injected = listener->injected;
    return injected ? &injected->faults : &listener->settings->faults;
}

/* Any thread. Releasing NULL is safe. */
struct listener *listener_retain(struct listener *);
void listener_release(struct listener *);

/* The range of the listener's ports that holds this one, or NULL. A sole port is in no range. */
const struct port_range *listener_range_of(const struct listener *, uint16_t port);
bool listener_has_port(const struct listener *, uint16_t port);

/* What `allow` and `deny` make of a client. */
enum access {
    ACCESS_OPEN,
    ACCESS_NAMED, /* `allow` lists it, other than by "*" or a /0 block. */
    ACCESS_DENIED,
    ACCESS_NOT_ALLOWED
};

static inline bool access_admits(enum access access)
{
    return access == ACCESS_OPEN || access == ACCESS_NAMED;
}

enum access listener_access(const struct listener *, const struct address *client);

/* A datagram's sender can be forged, so without `allow`, only DTLS answers the whole Internet. */
static inline bool listener_answers_only_local(const struct listener *listener)
{
    return !listener->dtls && listener->settings->allow.texts.count == 0;
}
