/* A command of echoprobe. Each is a file in commands/ and a row in commands.c. */
#pragma once

#include "echoprobe/report/report.h"
#include "lib/base/error.h"

/* A flag that the command takes, beyond those that every command does. */
struct flag_use {
    const char *name;
    const char *initial; /* as a user would write it; NULL: none */
    const char *help;
};

struct command {
    const char *name;
    const char *summary;
    const char *example;          /* its arguments */
    const struct flag_use *flags; /* ended by a row without a name */
    bool takes_port_list;
    bool is_for_udp; /* It implies --udp. */

    /* Optional. Fills the options that depend on others, and refuses those that conflict. */
    bool (*settle)(struct probe_options *, struct error *);
    /* Fills the run's result, and its problem if it has failed. It prints nothing itself. */
    void (*run)(struct run *);
    /* The text, made from the same objects that --json prints. The first is optional. */
    event_printer *print_event;
    void (*print_summary)(const json_t *result);
};
