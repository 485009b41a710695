#include "echod/cli/check.h"

#include "echod/cli/control_client.h"
#include "echod/listener/listener_set.h"
#include "echod/service/services.h"
#include "echod/settings/print.h"
#include "echod/settings/rules.h"
#include "lib/base/log.h"
#include "lib/tls/issuing/keyring.h"

#include <stdlib.h>
#include <sysexits.h>

static bool can_serve(struct settings *settings, struct error *error)
{
    rules_log_warnings(settings);
    rules_log_unused_keys(settings);
    struct keyring keyring = { .may_write_files = false };
    listener_set_free(listener_set_new(settings, &keyring, error));
    keyring_clear(&keyring);
    return error->count == 0;
}

int check_settings(const struct options *options, struct error *error)
{
    /* The fingerprints of certificates that will never be served would only mislead. */
    log_set_level(LEVEL_WARNING);
    const struct settings_source *source = &options->source;
    struct settings *settings = settings_load(source, error);
    struct evbuffer *notes = evbuffer_new();
    if (!notes)
        fail_memory(error);
    if (notes && settings && can_serve(settings, error) &&
        (!settings->path || options_find_override(source) ||
         control_ask_to_try(source, settings, notes, error))) {
        printf("%s: settings are valid\n", settings->path ? settings->path : "no settings file");
        control_print(notes);
    }
    if (notes)
        evbuffer_free(notes);
    settings_release(settings);
    return error->count ? EX_CONFIG : EXIT_SUCCESS;
}

int print_settings(const struct settings_source *source, struct error *error)
{
    struct settings *settings = settings_load(source, error);
    for (size_t i = 0; settings && i < settings->listener_count; i++)
        service_for(&settings->listeners[i], error);
    if (error->count == 0) {
        rules_log_warnings(settings);
        settings_print(settings, stdout);
    }
    settings_release(settings);
    return error->count ? EX_CONFIG : EXIT_SUCCESS;
}
