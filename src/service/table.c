#include "service/table.h"

#include "settings/place.h"

#include <string.h>

/* Each is defined in the file of its name. */
extern const struct service echo_service;

const struct service *const services[] = { &echo_service, NULL };

const struct service *service_named(const char *name)
{
    for (size_t i = 0; services[i]; i++)
        if (text_names_match(services[i]->name, name))
            return services[i];
    return NULL;
}

const struct service *service_for(const struct listener_settings *settings, struct error *error)
{
    const char *name = settings->service ? settings->service : "";
    const struct service *service = service_named(name);
    if (service)
        return service;
    const char *names[COUNT_OF(services)] = { 0 };
    for (size_t i = 0; services[i]; i++)
        names[i] = services[i]->name;
    char choices[TEXT_CHOICES_SIZE];
    fail(error, "%s: service is \"%s\"; use %s", PLACE_OF(settings, "service"), name,
         text_list_choices(choices, names));
    return NULL;
}
