/* From echoprobe's arguments to a command and its options. */
#pragma once

#include "echoprobe/commands/command.h"

struct command_line {
    const struct command *command; /* NULL only for a flag such as --help, which needs none */
    struct probe_options options;
    char **words; /* ended by NULL */
};

/* command_line_clear is needed either way. */
bool command_line_parse(struct command_line *, int argc, char **argv, struct error *);
void command_line_clear(struct command_line *);
