/* Every service that the key `service` can name. */
#pragma once

#include "echod/service/service.h"

/* Ended by NULL. */
extern const struct service *const services[];

/* NULL if there is none of that name. */
const struct service *service_named(const char *name);

/* Whether the listener may send more over UDP than it was sent. It then answers only the clients
 * that `allow` names. */
bool service_amplifies(const struct service *, const struct fault_settings *);

/* Fails if the listener would amplify UDP traffic for anyone. */
bool service_check_amplification(const struct service *, const struct listener_settings *,
                                 struct error *);

/* The service that a listener's settings ask for. NULL, with an error, if there is none of that
 * name, or if it would amplify UDP traffic for anyone. */
const struct service *service_for(const struct listener_settings *, struct error *);
