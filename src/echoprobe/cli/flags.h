/* The table in which each flag is declared, once, and how its value is read. */
#pragma once

#include "echoprobe/options.h"
#include "lib/base/error.h"

enum flag_kind {
    SWITCH,
    TEXT,
    INTEGER,
    NUMBER,
    SECONDS,
    CHOICE,
    PROXY_VERSION,
    PATTERN,
    PROXY_URL,
    LOCAL_PORT,
    OUTPUT_FILE,
    PORT_LIST,
    SHARES
};

struct flag {
    const char *name;
    const char *argument; /* its name in the help; NULL for a switch */
    size_t offset;        /* into struct probe_options */
    const char *help;     /* only for a flag that every command takes */
    const char *const *choices;
    double min;
    double max;
    enum flag_kind kind;
    char letter;
    bool is_single; /* A second one would silently undo the first. */
};

enum { FLAGS_MAX = 64 };

/* Ended by a row without a name. */
extern const struct flag flags[];

const struct flag *flag_named(const char *name);

/* `text` is NULL for a flag without its argument. The options keep the pointer. */
bool flag_read(const struct flag *, const char *text, struct probe_options *, struct error *);
