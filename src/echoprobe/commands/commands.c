#include "echoprobe/commands/commands.h"

#include <string.h>

/* Each is defined in the file or folder of its name. */
extern const struct command ping_command, check_command, load_command, watch_command, idle_command,
    spread_command, ports_command, mtu_command;

const struct command *const commands[] = {
    &ping_command,   &check_command, &load_command, &watch_command, &idle_command,
    &spread_command, &ports_command, &mtu_command,  NULL,
};

const struct command *command_named(const char *name)
{
    for (size_t i = 0; commands[i]; i++)
        if (strcasecmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

const struct flag_use *command_find_flag(const struct command *command, const char *name)
{
    for (const struct flag_use *use = command->flags; use->name; use++)
        if (strcmp(use->name, name) == 0)
            return use;
    return NULL;
}
