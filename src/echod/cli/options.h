/* The command line. */
#pragma once

#include "echod/cli/issue.h"
#include "echod/settings/load.h"
#include "echod/settings/settings.h"
#include "lib/base/allocation.h"
#include "lib/base/error.h"

enum action {
    ACTION_SERVE,
    ACTION_CHECK,
    ACTION_PRINT_CONFIG,
    ACTION_ISSUE,
    ACTION_RELOAD,
    ACTION_STATUS,
    ACTION_CLIENTS,
    ACTION_INJECT,
    ACTION_HEAL,
    ACTION_DROP,
    ACTION_HELP,
    ACTION_VERSION
};

struct options {
    enum action action;
    bool as_json;
    struct issue_request issue;
    struct text_list words; /* for --inject, --heal and --drop: the target, and what follows it */
    struct settings_source source;
    struct arena arena;
};

/* options_clear is needed either way. */
bool options_parse(struct options *, int argc, char **argv, struct error *);
void options_clear(struct options *);

/* The first flag that overrides the file, as KEY=VALUE, or NULL. control_socket does not count. */
const char *options_find_override(const struct settings_source *);

void options_print_help(FILE *);
