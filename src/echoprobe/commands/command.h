/* A command of echoprobe. Each is a file or a folder here, and a row in commands.c. */
#pragma once

#include "echoprobe/engine/run.h"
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
    const char *beside;           /* the plot's name for SERIES_BESIDE */
    bool takes_port_list;
    bool takes_no_connections; /* -C 0 */
    bool is_for_udp;           /* It implies --udp. */

    /* Optional. Fills the options that depend on others, and refuses those that conflict. */
    bool (*settle)(struct probe_options *, struct error *);
    /* Makes the traffic, and fills the run's evidence and report. It gives no verdict. */
    void (*run)(struct run *);
    /* The text, made from the same objects that --json prints. The first is optional. */
    event_printer *print_event;
    void (*print_summary)(const json_t *result);
};
