/* The table of commands. */
#pragma once

#include "echoprobe/commands/command.h"

/* Ended by NULL. The first is the default. */
extern const struct command *const commands[];

const struct command *command_named(const char *name);

/* NULL if the command does not list the flag. */
const struct flag_use *command_find_flag(const struct command *, const char *name);
