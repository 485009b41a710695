#include "echoprobe/cli/help.h"

#include "echoprobe/cli/flags.h"
#include "echoprobe/commands/commands.h"

#include <stdio.h>

static void print_overview(void)
{
    puts("Usage: echoprobe [COMMAND] [FLAG]... HOST [PORT]\n"
         "Test a path against an echo server (RFC 862), and compare every byte.\n"
         "COMMAND is ping and PORT is 8007, unless given.\n");
    for (size_t i = 0; commands[i]; i++)
        printf("  %-8s%s\n", commands[i]->name, commands[i]->summary);
    puts("\nEvery command takes --tls, --udp, --dtls, --greeting and --json, among others:\n"
         "see --common-flags. echoprobe COMMAND --help lists its own, with an example.\n"
         "\n"
         "Exit status: 0 the path is well, 1 it is not or echoprobe cannot tell,\n"
         "2 could not connect, 64 bad usage.");
}

static void print_flag(const struct flag *flag, const char *help, const char *initial)
{
    char name[64];
    snprintf(name, sizeof name, "--%s %s", flag->name, flag->argument ? flag->argument : "");
    if (flag->letter)
        printf("  -%c, ", flag->letter);
    else
        printf("      ");
    printf("%-23s%s", name, help);
    if (initial)
        printf(" (%s)", initial);
    putchar('\n');
}

void help_print(const struct command *command)
{
    if (!command) {
        print_overview();
        return;
    }
    printf("Usage: echoprobe %s [FLAG]... HOST %s\n%s.\n\n", command->name,
           command->takes_port_list ? "PORTS" : "[PORT]", command->summary);
    for (const struct flag_use *use = command->flags; use->name; use++)
        print_flag(flag_named(use->name), use->help, use->initial);
    puts("\nechoprobe --common-flags lists those of every command, such as --tls and --udp.");
    printf("\nExample: echoprobe %s %s\n", command->name, command->example);
}

void help_print_common_flags(void)
{
    puts("Flags for every command of echoprobe:");
    for (const struct flag *flag = flags; flag->name; flag++)
        if (flag->help)
            print_flag(flag, flag->help, NULL);
}
