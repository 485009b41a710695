/* --help, made from the tables of commands and flags. */
#pragma once

#include "echoprobe/commands/command.h"

/* Without a command, it is the overview. */
void help_print(const struct command *);
void help_print_common_flags(void);
