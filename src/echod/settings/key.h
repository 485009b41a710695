/* What a row of the table of settings says about its key. */
#pragma once

#include "echod/settings/settings.h"

struct kind;

/* Another key's value, without which a key means nothing. */
struct condition {
    const char *key_name;
    const char *remedy;
    bool (*holds)(const struct listener_settings *);
    const struct condition *before; /* one that must hold first, or NULL */
};

struct key {
    const char *name;
    const struct kind *kind;
    bool is_for_listener;
    size_t offset; /* into struct listener_settings or struct settings */
    size_t size;
    enum protocol protocol;
    bool fits_dtls;         /* It is for TCP, but UDP takes it too with `dtls`. */
    bool covers_listener;   /* Once it is set, it bears on the other protocol too. */
    bool adds_to_top_level; /* A listener's list of addresses does not replace the top level's. */
    const char *initial;    /* as a user would write it; NULL: none */
    long min;
    long max; /* for text, its length */
    const char *const *choices;
    const struct condition *needs;
    /* Whether the default would mean something else if it were written. NULL: it never does. */
    bool (*differs_if_written)(const struct listener_settings *);
    bool needs_restart;
    bool is_fault;
    bool shapes_tls_context; /* Listeners that agree on all of these share one SSL_CTX. */
};
