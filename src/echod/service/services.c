#include "echod/service/services.h"

#include "echod/settings/keys.h"

/* Each is defined in the file of its name. */
extern const struct service echo_service, discard_service, chargen_service, daytime_service;

const struct service *const services[] = { &echo_service, &discard_service, &chargen_service,
                                           &daytime_service, NULL };

const struct service *service_named(const char *name)
{
    for (size_t i = 0; services[i]; i++)
        if (text_names_match(services[i]->name, name))
            return services[i];
    return NULL;
}

bool service_amplifies(const struct service *service, const struct fault_settings *faults)
{
    return service->amplifies || (service->on_datagram && faults->udp_duplicate_percent > 0);
}

bool service_check_amplification(const struct service *service,
                                 const struct listener_settings *settings, struct error *error)
{
    if (!protocols_meet(settings->protocol, PROTOCOL_UDP) ||
        !service_amplifies(service, &settings->faults) || settings->allow.networks.count > 0)
        return true;
    return fail(error,
                "%s: %s over UDP sends more than it receives, so a forged sender could flood "
                "others with it; list its clients in allow, other than by \"*\" or a /0 block",
                PLACE_OF(settings, service->amplifies ? "service" : "udp_duplicate_percent"),
                service->amplifies ? service->name : "udp_duplicate_percent");
}

const struct service *service_for(const struct listener_settings *settings, struct error *error)
{
    const char *name = settings->service ? settings->service : "";
    const struct service *service = service_named(name);
    if (service)
        return service_check_amplification(service, settings, error) ? service : NULL;
    const char *names[COUNT_OF(services)] = { 0 };
    for (size_t i = 0; services[i]; i++)
        names[i] = services[i]->name;
    char choices[TEXT_CHOICES_SIZE];
    fail(error, "%s: service is \"%s\"; use %s", PLACE_OF(settings, "service"), name,
         text_list_choices(choices, names));
    return NULL;
}
