/* Every service that the key `service` can name. */
#pragma once

#include "service/service.h"

/* Ended by NULL. */
extern const struct service *const services[];

/* NULL if there is none of that name. */
const struct service *service_named(const char *name);

/* The service that a listener's settings ask for. NULL, with an error that lists the choices. */
const struct service *service_for(const struct listener_settings *, struct error *);
